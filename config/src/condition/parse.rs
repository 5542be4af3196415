//! The grammar of conditions, by recursive descent.

use super::{Condition, Expr, Operator};
use crate::memory::is_name_character;
use serde_json::Value;

/// Bounds the recursion of parsing and of evaluation.
const MAX_NESTING: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Token<'a> {
    /// A keyword, a number or a dotted name.
    Word(&'a str),
    /// Without its quotes, and with its escapes.
    Quoted(&'a str),
    Symbol(&'a str),
}

impl Condition {
    /// `resolve` turns each name into an entry or a literal. An error says what is malformed.
    pub(crate) fn parse(source: &str, resolve: &mut dyn FnMut(&str) -> Expr) -> Result<Self, String> {
        let source = source.trim().lines().map(str::trim).collect::<Vec<_>>().join(" ");
        let tokens = tokenize(&source)?;
        let mut parser = Parser { rest: &tokens, resolve, depth: 0 };
        let root = parser.alternatives()?;
        if !parser.rest.is_empty() {
            return Err(parser.expected("`and`, `or` or the end"));
        }
        Ok(Self { source, root })
    }
}

fn tokenize(source: &str) -> Result<Vec<Token<'_>>, String> {
    let in_word = |c: char| is_name_character(c) || c == '.';
    let mut tokens = Vec::new();
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let symbols = ["==", "!=", "<=", ">=", "<", ">", "(", ")", "[", "]", ","];
        let length = if let Some(symbol) = symbols.into_iter().find(|symbol| rest.starts_with(symbol)) {
            tokens.push(Token::Symbol(symbol));
            symbol.len()
        } else if in_word(first) {
            let length = rest.find(|c| !in_word(c)).unwrap_or(rest.len());
            tokens.push(Token::Word(&rest[..length]));
            length
        } else if first == '"' || first == '\'' {
            let mut escaped = false;
            let closing = rest[1..].find(|c| {
                let closes = c == first && !escaped;
                escaped = c == '\\' && !escaped;
                closes
            });
            let length = closing.ok_or_else(|| format!("a string has no closing {first}"))?;
            tokens.push(Token::Quoted(&rest[1..=length]));
            length + 2
        } else {
            return Err(match first {
                '=' => "`=` does not compare; `==` does".into(),
                '&' | '|' | '!' => format!("`{first}` is not an operator; `and`, `or` and `not` are"),
                '“' | '”' | '‘' | '’' => {
                    format!("{first} is a curly quote; strings take straight ones")
                }
                _ => format!("`{first}` has no meaning here"),
            });
        };
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

struct Parser<'a> {
    rest: &'a [Token<'a>],
    resolve: &'a mut dyn FnMut(&str) -> Expr,
    depth: usize,
}

impl Parser<'_> {
    fn alternatives(&mut self) -> Result<Expr, String> {
        self.chain("or", Expr::Any, |parser| parser.chain("and", Expr::All, Self::negation))
    }

    fn chain(
        &mut self,
        keyword: &str,
        join: fn(Vec<Expr>) -> Expr,
        part: fn(&mut Self) -> Result<Expr, String>,
    ) -> Result<Expr, String> {
        let mut parts = vec![part(self)?];
        while self.eat(&[keyword]) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn negation(&mut self) -> Result<Expr, String> {
        if self.eat(&["not"]) {
            return Ok(Expr::Not(self.nested(Self::negation)?.into()));
        }
        let left = self.value()?;
        let operators: [(&[&str], Operator, bool); 10] = [
            (&["=="], Operator::Equal, false),
            (&["!="], Operator::Equal, true),
            (&["is", "not"], Operator::Equal, true),
            (&["is"], Operator::Equal, false),
            (&["in"], Operator::In, false),
            (&["not", "in"], Operator::In, true),
            (&["<"], Operator::Less, false),
            (&["<="], Operator::LessOrEqual, false),
            (&[">"], Operator::Greater, false),
            (&[">="], Operator::GreaterOrEqual, false),
        ];
        let Some((_, operator, negated)) = operators.into_iter().find(|(words, ..)| self.eat(words)) else {
            return Ok(left);
        };
        let comparison = Expr::Compare(left.into(), operator, self.value()?.into());
        Ok(if negated { Expr::Not(comparison.into()) } else { comparison })
    }

    fn value(&mut self) -> Result<Expr, String> {
        if self.eat(&["("]) {
            let inner = self.nested(Self::alternatives)?;
            return if self.eat(&[")"]) { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if self.eat(&["["]) {
            return self.nested(Self::list);
        }
        let value = match self.rest.first() {
            Some(Token::Quoted(text)) => Expr::Literal(unescape(text).into()),
            Some(Token::Word("True" | "true")) => Expr::Literal(true.into()),
            Some(Token::Word("False" | "false")) => Expr::Literal(false.into()),
            Some(Token::Word("None" | "null")) => Expr::Literal(Value::Null),
            Some(Token::Word("and" | "or" | "not" | "in" | "is") | Token::Symbol(_)) | None => {
                return Err(self.expected("a value"));
            }
            Some(Token::Word(word)) => match word.parse() {
                Ok(number) => Expr::Literal(Value::Number(number)),
                Err(_) => (self.resolve)(word),
            },
        };
        self.rest = &self.rest[1..];
        Ok(value)
    }

    fn list(&mut self) -> Result<Expr, String> {
        let mut items = Vec::new();
        while !self.eat(&["]"]) {
            items.push(self.value()?);
            if !self.eat(&[","]) && self.rest.first() != Some(&Token::Symbol("]")) {
                return Err(self.expected("`,` or `]`"));
            }
        }
        Ok(Expr::List(items))
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Result<Expr, String>) -> Result<Expr, String> {
        if self.depth == MAX_NESTING {
            return Err(format!("it nests deeper than {MAX_NESTING} levels"));
        }
        self.depth += 1;
        let expr = inner(self);
        self.depth -= 1;
        expr
    }

    fn eat(&mut self, words: &[&str]) -> bool {
        let found = words.iter().enumerate().all(|(index, word)| {
            matches!(self.rest.get(index), Some(Token::Word(text) | Token::Symbol(text)) if text == word)
        });
        if found {
            self.rest = &self.rest[words.len()..];
        }
        found
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.first() {
            Some(Token::Word(text) | Token::Symbol(text)) => format!("expected {what}, found `{text}`"),
            Some(Token::Quoted(_)) => format!("expected {what}, found a string"),
            None => format!("expected {what}, but it ends"),
        }
    }
}

fn unescape(quoted: &str) -> String {
    let mut text = String::new();
    let mut characters = quoted.chars();
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => text.push(character),
            Some('n') => text.push('\n'),
            Some(escaped @ ('\\' | '"' | '\'')) => text.push(escaped),
            Some(other) => text.extend(['\\', other]),
        }
    }
    text
}
