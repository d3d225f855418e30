//! The vertices that are written.

use serde_json::{Map, Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// A text key and four properties.
    Text,
    Integer,
    Composite,
    /// 60 properties.
    Wide,
    /// 1,536 floats.
    Embedding,
    /// Narrow, wide and nested vertices in turn.
    Mixed,
}

impl Shape {
    pub fn key_names(self) -> &'static [&'static str] {
        if self == Self::Composite { &["k", "j"] } else { &["k"] }
    }

    pub fn key(self, number: u64) -> Value {
        // Scattered, as real text keys are.
        let scattered = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        match self {
            Self::Integer => json!({"k": number}),
            Self::Composite => json!({"k": format!("tenant-{}", number % 997), "j": number}),
            _ => json!({"k": format!("{scattered:06x}.{number}@example.org")}),
        }
    }

    /// The key and the properties. `stamp` is 0 in a create, and differs in each update.
    pub fn vertex(self, number: u64, stamp: u64) -> Value {
        let mut all: Map<_, _> = serde_json::from_value(self.key(number)).unwrap();
        all.insert("name".into(), format!("Person {number}").into());
        all.insert("score".into(), ((number + stamp) as f64 / 8.0).into());
        all.insert("active".into(), number.is_multiple_of(2).into());
        all.insert("stamp".into(), stamp.into());
        let mut rng = fastrand::Rng::with_seed(number + stamp);
        match (self, number % 3) {
            (Self::Wide, _) | (Self::Mixed, 0) => all.extend((4..60).map(|n| (format!("p{n}"), rng.u32(..).into()))),
            (Self::Embedding, _) => drop(all.insert("embedding".into(), (0..1536).map(|_| rng.f32()).collect())),
            (Self::Mixed, 1) => drop(all.insert("address".into(), json!({"lines": ["a", "b"], "zip": rng.u16(..)}))),
            _ => {}
        }
        all.into()
    }
}

/// One write.
#[derive(Clone, Copy)]
pub enum Item {
    Vertex { number: u64, stamp: u64 },
    Edge { from: u64, to: u64 },
}
