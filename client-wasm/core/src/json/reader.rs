//! Serde's view of a [`Scanner`]. Fields and variants are handed over by number, so no type brings its own matcher.

use std::fmt;

use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use super::scanner::{Malformed, Scanned, Scanner};

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("malformed JSON")
    }
}

impl std::error::Error for Malformed {}

impl de::Error for Malformed {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

type Names = &'static [&'static str];

impl Scanner<'_> {
    /// An unknown name gets the number after the last, which serde ignores or takes as `other`.
    #[inline(never)]
    fn name(&mut self, names: Names) -> Scanned<u64> {
        let name = self.string()?;
        Ok(names.iter().position(|known| known.as_bytes() == &*name).unwrap_or(names.len()) as u64)
    }

    #[inline(never)]
    fn field(&mut self, names: Names) -> Scanned<Option<u64>> {
        self.has_item(b"}").then(|| self.name(names)).transpose()
    }
}

impl<'de> de::Deserializer<'de> for &mut Scanner<'de> {
    type Error = Malformed;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Scanned<V::Value> {
        Err(Malformed)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_bool(self.take(b"true") || self.expect(b"false").map(|()| false)?)
    }

    fn deserialize_u8<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.deserialize_u64(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_u64(self.unsigned()?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        let (is_negative, size) = (self.take(b"-"), self.unsigned()?);
        let number = if is_negative { 0_i64.checked_sub_unsigned(size) } else { size.try_into().ok() };
        visitor.visit_i64(number.ok_or(Malformed)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_string(String::from_utf8(self.string()?.into_owned()).map_err(|_| Malformed)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        if self.take(b"null") { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.expect(b"[")?;
        visitor.visit_seq(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.expect(b"{")?;
        visitor.visit_map(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: Names, visitor: V) -> Scanned<V::Value> {
        self.expect(b"{")?;
        visitor.visit_map(Named(self, names))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: Names, visitor: V) -> Scanned<V::Value> {
        let has_content = self.take(b"{");
        let value = visitor.visit_enum(Named(self, names))?;
        if has_content { self.expect(b"}").map(|()| value) } else { Ok(value) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u16 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct identifier
    }
}

impl<'de> de::SeqAccess<'de> for Scanner<'de> {
    type Error = Malformed;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Scanned<Option<T::Value>> {
        self.has_item(b"]").then(|| seed.deserialize(self)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Scanner<'de> {
    type Error = Malformed;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Scanned<Option<K::Value>> {
        self.has_item(b"}").then(|| seed.deserialize(self)).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Scanned<V::Value> {
        self.expect(b":")?;
        seed.deserialize(self)
    }
}

/// The fields of a struct, or the variants of an enum.
struct Named<'a, 'de>(&'a mut Scanner<'de>, Names);

impl<'de> de::MapAccess<'de> for Named<'_, 'de> {
    type Error = Malformed;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Scanned<Option<K::Value>> {
        self.0.field(self.1)?.map(|number| seed.deserialize(number.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Scanned<V::Value> {
        self.0.next_value_seed(seed)
    }
}

impl<'a, 'de> de::EnumAccess<'de> for Named<'a, 'de> {
    type Error = Malformed;
    type Variant = &'a mut Scanner<'de>;

    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Scanned<(V::Value, Self::Variant)> {
        Ok((seed.deserialize(self.0.name(self.1)?.into_deserializer())?, self.0))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Scanner<'de> {
    type Error = Malformed;

    fn unit_variant(self) -> Scanned<()> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Scanned<T::Value> {
        de::MapAccess::next_value_seed(self, seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Scanned<V::Value> {
        Err(Malformed)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: Names, visitor: V) -> Scanned<V::Value> {
        self.expect(b":")?;
        de::Deserializer::deserialize_struct(self, "", names, visitor)
    }
}
