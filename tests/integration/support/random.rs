//! Awkward values for the property tests.

use fastrand::Rng;
use graph_once::Agtype;

pub fn any_text(rng: &mut Rng) -> String {
    let awkward = ['"', '\\', '\'', '$', ',', ':', '{', ']', '`', '%', '/', ' ', '\u{7f}', '\u{2028}', 'u', 'é'];
    let mut any_char = |kind| match kind {
        0 => rng.char('\u{1}'..'\u{20}'),
        1 => rng.char('\u{1}'..=char::MAX),
        _ => rng.choice(awkward).unwrap(),
    };
    let kinds = [0, 1, 2, 2, 2, 1, 2].map(&mut any_char);
    let from = rng.usize(..=kinds.len());
    kinds[from..].iter().collect()
}

pub fn any_agtype(rng: &mut Rng, depth: u8) -> Agtype {
    match rng.u8(..if depth == 0 { 8 } else { 10 }) {
        0 => Agtype::Null,
        1 => Agtype::Bool(rng.bool()),
        2 => Agtype::Integer(rng.i64(..) >> rng.u8(..64)),
        3 => Agtype::Float(f64::from_bits(rng.u64(..))),
        4 => Agtype::Float(rng.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e15, 1e16, 3.0]).unwrap()),
        5 => format!("{}.{}1::numeric", rng.i128(..), rng.u8(..)).parse().unwrap(),
        6 | 7 => Agtype::String(any_text(rng)),
        8 => Agtype::List((0..rng.u8(..4)).map(|_| any_agtype(rng, depth - 1)).collect()),
        _ => Agtype::Map((0..rng.u8(..4)).map(|_| (any_text(rng), any_agtype(rng, depth - 1))).collect()),
    }
}
