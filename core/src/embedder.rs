//! Local sentence embeddings: all-MiniLM-L6-v2.

use maestro_config::Env;
use rten::{Model, ModelOptions, Value};
use rten_text::models::WordPiece;
use rten_text::normalizers::Normalizer;
use rten_text::tokenizer::{EncodeOptions, Tokenizer, TokenizerOptions};
use rten_text::{normalizers, pre_tokenizers};
use std::error::Error;
use std::path::Path;
use tokio::sync::{mpsc, oneshot};

/// In the models folder. It holds `model.onnx` and `vocab.txt`.
pub const EMBEDDING_MODEL: &str = "all-MiniLM-L6-v2";
/// The length that the model was trained on.
const MAX_TOKENS: usize = 256;
const QUEUE: usize = 256;

type Job = (String, oneshot::Sender<Result<Vec<f32>, String>>);

/// One copy of the model, on a thread of its own.
#[derive(Clone)]
pub struct Embedder(mpsc::Sender<Job>);

impl Embedder {
    pub async fn load(env: &Env) -> Result<Self, String> {
        let folder = env.models_dir().join(EMBEDDING_MODEL);
        let (jobs, mut queue) = mpsc::channel::<Job>(QUEUE);
        std::thread::spawn(move || {
            let encoder = load_from(&folder);
            while let Some((text, answer)) = queue.blocking_recv() {
                let encode = |encoder: &Encoder| encoder.encode(&text).map_err(|error| error.to_string());
                let _ = answer.send(encoder.as_ref().map_err(String::clone).and_then(encode));
            }
        });
        let embedder = Self(jobs);
        embedder.embed("ready").await?;
        Ok(embedder)
    }

    /// A vector of length one.
    pub async fn embed(&self, text: &str) -> Result<Vec<f32>, String> {
        let (answer, vector) = oneshot::channel();
        self.0.try_send((text.into(), answer)).map_err(|_| "the embedding model is overloaded")?;
        vector.await.map_err(|_| "the embedding model has stopped")?
    }
}

pub fn check_embedding_model(env: &Env) -> Result<(), String> {
    load_from(&env.models_dir().join(EMBEDDING_MODEL)).map(drop)
}

fn load_from(folder: &Path) -> Result<Encoder, String> {
    Encoder::load(folder).map_err(|error| {
        format!("cannot load {}: {error}; delete it and run `maestro models pull`", folder.display())
    })
}

struct Encoder {
    model: Model,
    tokenizer: Tokenizer,
}

fn tokenizer(vocabulary: &str) -> Tokenizer {
    let vocabulary = vocabulary.lines().map(String::from).zip(0..).collect();
    let markers = TokenizerOptions { cls_token: Some("[CLS]"), sep_token: Some("[SEP]") };
    Tokenizer::new(WordPiece::from_vocab(vocabulary, Default::default()), markers)
        .with_pre_tokenizer(Box::new(pre_tokenizers::Bert::new()))
}

fn token_ids(tokenizer: &Tokenizer, text: &str) -> Result<Vec<i32>, Box<dyn Error>> {
    // A tokenizer that is given the normalizer panics on a short text with a word of several pieces.
    let folding = normalizers::BertOptions { lowercase: true, strip_accents: true };
    let (text, _) = normalizers::Bert::new(folding).normalize(text)?;
    let options = EncodeOptions { max_chunk_len: Some(MAX_TOKENS), overlap: 0 };
    Ok(tokenizer.encode(text.as_str(), Some(options))?.token_ids().iter().map(|&id| id as i32).collect())
}

impl Encoder {
    fn load(folder: &Path) -> Result<Self, Box<dyn Error>> {
        let tokenizer = tokenizer(&std::fs::read_to_string(folder.join("vocab.txt"))?);
        // Packing the weights anew for each text would be most of the work for a short one.
        let model =
            ModelOptions::with_all_ops().prepack_weights(true).load_file(folder.join("model.onnx"))?;
        Ok(Self { model, tokenizer })
    }

    fn encode(&self, text: &str) -> Result<Vec<f32>, Box<dyn Error>> {
        let ids = token_ids(&self.tokenizer, text)?;
        let length = ids.len();
        let mut inputs = Vec::new();
        for (name, row) in
            [("input_ids", ids), ("attention_mask", vec![1; length]), ("token_type_ids", vec![0; length])]
        {
            inputs.push((self.model.node_id(name)?, Value::from_shape([1, length], row)?.into()));
        }
        let [states] = self.model.run_n(inputs, [self.model.node_id("last_hidden_state")?], None)?;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;
        Ok(centroid(states.chunks_exact(width)))
    }
}

/// The direction of the vectors' sum.
pub fn centroid<'a>(vectors: impl IntoIterator<Item = &'a [f32]>) -> Vec<f32> {
    let mut sum = Vec::new();
    for vector in vectors {
        sum.resize(vector.len(), 0.0);
        sum.iter_mut().zip(vector).for_each(|(total, part)| *total += part);
    }
    let length = similarity(&sum, &sum).sqrt().max(f32::EPSILON);
    sum.iter().map(|part| part / length).collect()
}

/// The cosine, for vectors of length one.
pub fn similarity(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_tokens() {
        let tokenizer = tokenizer("[CLS]\n[SEP]\n[UNK]\nche\n##quin\n##g");
        let cases: [(&str, &[i32]); 5] = [
            ("Chéquing", &[0, 3, 4, 5, 1]),
            ("chegz", &[0, 3, 5, 2, 1]),
            ("👍", &[0, 2, 1]),
            ("\u{301}", &[0, 1]),
            ("", &[0, 1]),
        ];
        for (text, ids) in cases {
            assert_eq!(token_ids(&tokenizer, text).unwrap(), ids, "{text}");
        }
        assert_eq!(token_ids(&tokenizer, &"chequing ".repeat(999)).unwrap().len(), MAX_TOKENS);
    }
}
