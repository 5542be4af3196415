//! Converts OpenAI's Whisper checkpoints to the quantized file that whisper.cpp loads.

use crate::Error;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use whisper_rs::whisper_rs_sys as sys;

/// The files of a checkpoint that [`convert_whisper`] reads.
pub const WHISPER_SOURCES: [&str; 4] =
    ["config.json", "preprocessor_config.json", "vocab.json", "model.safetensors"];

const MAGIC: usize = 0x6767_6d6c;

/// Of a file's matrices.
#[derive(Debug, Clone, Copy)]
pub enum Precision {
    Q4,
    Q8,
    /// That of whisper.cpp's own files.
    F16,
}

impl Precision {
    /// At four bits the smallest model makes five times the errors.
    pub fn for_size(size: &str) -> Self {
        if size.starts_with("tiny") { Self::Q8 } else { Self::Q4 }
    }

    /// ggml's name, the tensors' type, and the header's number, whose thousands are the format's version.
    pub(crate) fn in_ggml(self) -> (&'static str, sys::ggml_type, usize) {
        match self {
            Self::Q4 => ("q4_0", sys::ggml_type_GGML_TYPE_Q4_0, 2002),
            Self::Q8 => ("q8_0", sys::ggml_type_GGML_TYPE_Q8_0, 2007),
            Self::F16 => ("f16", sys::ggml_type_GGML_TYPE_F16, 1),
        }
    }
}

/// The header's fields, in order.
const DIMENSIONS: [&str; 10] = [
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
];

/// From the checkpoint's names to whisper.cpp's, applied in order.
const RENAMES: [(&str, &str); 17] = [
    ("model.", ""),
    ("layers", "blocks"),
    ("self_attn_layer_norm", "attn_ln"),
    ("encoder_attn_layer_norm", "cross_attn_ln"),
    ("final_layer_norm", "mlp_ln"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
];

#[derive(Deserialize)]
struct Preprocessor {
    mel_filters: Vec<Vec<f32>>,
}

#[derive(Deserialize)]
struct Tensor {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

/// Reads [`WHISPER_SOURCES`] in `checkpoint`, one tensor at a time.
pub fn convert_whisper(checkpoint: &Path, converted: &Path, precision: Precision) -> Result<(), Error> {
    let (_, matrices, file_type) = precision.in_ggml();
    let [config, preprocessor, vocabulary, weights] = WHISPER_SOURCES.map(|name| checkpoint.join(name));
    let convert = || {
        let mut out = BufWriter::new(File::create(converted)?);
        write_header(&mut out, &read_json(&config)?, &read_json(&preprocessor)?, file_type)?;
        write_vocabulary(&mut out, read_json(&vocabulary)?)?;
        write_tensors(&mut out, File::open(&weights)?, matrices)?;
        out.into_inner()?.sync_all()
    };
    convert().map_err(|error| Error::file(converted, format!("cannot convert Whisper: {error}")))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_reader(BufReader::new(File::open(path)?))?)
}

fn write_numbers(out: &mut impl Write, numbers: impl IntoIterator<Item = usize>) -> io::Result<()> {
    numbers.into_iter().try_for_each(|number| out.write_all(&(number as u32).to_le_bytes()))
}

fn write_header(
    out: &mut impl Write,
    config: &Value,
    preprocessor: &Preprocessor,
    file_type: usize,
) -> io::Result<()> {
    write_numbers(out, [MAGIC])?;
    for key in DIMENSIONS {
        let size =
            config[key].as_u64().ok_or_else(|| io::Error::other(format!("config.json lacks {key}")))?;
        write_numbers(out, [size as usize])?;
    }
    let filters = &preprocessor.mel_filters;
    write_numbers(out, [file_type, filters.len(), filters.first().map_or(0, Vec::len)])?;
    filters.iter().flatten().try_for_each(|weight| out.write_all(&weight.to_le_bytes()))
}

fn write_vocabulary(out: &mut impl Write, vocabulary: HashMap<String, usize>) -> io::Result<()> {
    // Tokens are written with a character for each byte: itself if printable, else one from U+0100 on.
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff));
    let as_itself = printable.into_iter().map(|byte| (char::from(byte), byte));
    let bytes: HashMap<char, u8> = as_itself.chain(('\u{100}'..).zip(others)).collect();
    let mut tokens: Vec<_> = vocabulary.into_iter().collect();
    tokens.sort_by_key(|(_, id)| *id);
    write_numbers(out, [tokens.len()])?;
    for (token, _) in tokens {
        let token: Vec<u8> = token.chars().filter_map(|c| bytes.get(&c).copied()).collect();
        write_numbers(out, [token.len()])?;
        out.write_all(&token)?;
    }
    Ok(())
}

fn write_tensors(out: &mut impl Write, mut weights: File, matrices: sys::ggml_type) -> io::Result<()> {
    let mut length = [0; 8];
    weights.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let index: Map<String, Value> = serde_json::from_reader(BufReader::new((&weights).take(length)))?;
    for (name, tensor) in index.into_iter().filter(|(name, _)| name.starts_with("model.")) {
        let Tensor { dtype, mut shape, data_offsets: (start, end) } = serde_json::from_value(tensor)?;
        if dtype != "F32" {
            return Err(io::Error::other(format!("its weights are {dtype}; name a ggml file as `model`")));
        }
        let mut data = Vec::new();
        weights.seek(SeekFrom::Start(8 + length + start))?;
        (&weights).take(end.saturating_sub(start)).read_to_end(&mut data)?;
        if data.is_empty() || data.len() != 4 * shape.iter().product::<usize>() {
            return Err(io::Error::other(format!("{name} is cut short")));
        }
        let name = RENAMES.iter().fold(name, |name, (from, to)| name.replace(from, to));
        let kind = match shape[..] {
            [_, _, _] => sys::ggml_type_GGML_TYPE_F16,
            [_, row] if row % 32 == 0 && !name.ends_with("positional_embedding") => matrices,
            _ => sys::ggml_type_GGML_TYPE_F32,
        };
        if name.contains("conv") && name.ends_with("bias") {
            shape.push(1);
        }
        write_numbers(out, [shape.len(), name.len(), kind as usize])?;
        write_numbers(out, shape.into_iter().rev())?;
        out.write_all(name.as_bytes())?;
        out.write_all(&quantize(&data, kind))?;
    }
    Ok(())
}

/// whisper.cpp loads some files that are cut short, and then hears nonsense.
pub fn check_whole(path: &Path) -> io::Result<()> {
    let (length, mut file) = (path.metadata()?.len(), BufReader::new(File::open(path)?));
    let number = |file: &mut BufReader<File>| {
        let mut bytes = [0; 4];
        file.read_exact(&mut bytes).map(|()| i64::from(u32::from_le_bytes(bytes)))
    };
    let unfit = || io::Error::from(io::ErrorKind::InvalidData);
    if number(&mut file)? != MAGIC as i64 {
        return Err(unfit());
    }
    file.seek_relative(4 * (DIMENSIONS.len() as i64 + 1))?;
    let filters = number(&mut file)?.saturating_mul(number(&mut file)?);
    file.seek_relative(filters.saturating_mul(4))?;
    for _ in 0..number(&mut file)? {
        let token = number(&mut file)?;
        file.seek_relative(token)?;
    }
    loop {
        let (rank, name, kind) = (number(&mut file)?, number(&mut file)?, number(&mut file)?);
        let weights =
            (0..rank).try_fold(1, |count: i64, _| number(&mut file).map(|it| it.saturating_mul(count)))?;
        file.seek_relative(stored_size(kind, weights).ok_or_else(unfit)?.saturating_add(name))?;
        if file.stream_position()? == length {
            return Ok(());
        }
    }
}

#[allow(unsafe_code, reason = "ggml's table of types has no safe binding")]
fn stored_size(kind: i64, weights: i64) -> Option<i64> {
    let kind = sys::ggml_type::try_from(kind).ok().filter(|kind| *kind < sys::ggml_type_GGML_TYPE_COUNT)?;
    // SAFETY: both read a constant table, and `kind` lies within it.
    let (block, bytes) = unsafe { (sys::ggml_blck_size(kind), sys::ggml_type_size(kind)) };
    weights.checked_div(block)?.checked_mul(bytes as i64)
}

/// For a quantized kind the number of weights is a multiple of its block of 32.
#[allow(unsafe_code, reason = "ggml's quantizer has no safe binding")]
fn quantize(data: &[u8], kind: sys::ggml_type) -> Vec<u8> {
    let weights: Vec<f32> = data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let mut packed = vec![0u32; weights.len()];
    let (from, to, count) = (weights.as_ptr(), packed.as_mut_ptr().cast(), weights.len() as i64);
    // SAFETY: `from` holds one row of `count` weights, and none of our kinds needs more than the four
    // aligned bytes for each that `to` has. None needs an importance matrix.
    let written = unsafe { sys::ggml_quantize_chunk(kind, from, to, 0, 1, count, std::ptr::null()) };
    packed.into_iter().flat_map(u32::to_ne_bytes).take(written).collect()
}
