//! Serde adapters for the protocol's rule that a mistyped optional field counts as absent.

use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serializer};
use serde_json::Value;

pub fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(input: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(input)?).unwrap_or_default())
}

pub fn lenient_true<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(Value::deserialize(input)?.as_bool().unwrap_or(true))
}

pub fn yes() -> bool {
    true
}

/// A JSON object of strings as ordered pairs. Values that are not strings are dropped.
pub mod string_pairs {
    use super::{Deserialize, Deserializer, Serializer, Value};

    pub fn serialize<S: Serializer>(pairs: &[(String, String)], output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(pairs.iter().map(|(name, value)| (name, value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(String, String)>, D::Error> {
        // A `Value` would sort the names, and a program can see the order of its environment.
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Given {
            Object(#[serde(deserialize_with = "super::pairs")] Vec<(String, Value)>),
            Other(serde::de::IgnoredAny),
        }
        let Given::Object(pairs) = Given::deserialize(input)? else { return Ok(Vec::new()) };
        Ok(pairs.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned()))).collect())
    }
}

/// Milliseconds, read with their fraction and written without: printing floats would swell the wasm module.
pub mod millis {
    use super::{Deserialize, Deserializer, Duration, Serializer, Value};

    pub fn serialize<S: Serializer>(time: &Option<Duration>, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_u64(time.map_or(0, |time| time.as_millis() as u64))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
        let Some(millis) = Value::deserialize(input)?.as_f64() else { return Ok(None) };
        Duration::try_from_secs_f64(millis / 1000.0).map(Some).map_err(serde::de::Error::custom)
    }
}

/// The names and values of a JSON object in their order, read without building a tree.
pub fn pairs<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<(String, T)>, D::Error> {
    struct Pairs<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> serde::de::Visitor<'de> for Pairs<T> {
        type Value = Vec<(String, T)>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    input.deserialize_map(Pairs(PhantomData))
}
