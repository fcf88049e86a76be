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
        if self.has_item() { self.name(names).map(Some) } else { self.close(b"}").map(|()| None) }
    }
}

/// Defines methods of a `Deserializer` as another one of its methods.
macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Scanner<'de> {
    type Error = Malformed;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        match self.peek()? {
            b'n' => self.deserialize_unit(visitor),
            b't' | b'f' => self.deserialize_bool(visitor),
            b'"' => self.deserialize_str(visitor),
            b'[' => self.deserialize_seq(visitor),
            b'{' => self.deserialize_map(visitor),
            _ => {
                let text = self.number()?;
                match (text.parse(), text.parse()) {
                    (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                    (_, Ok(signed)) => visitor.visit_i64(signed),
                    _ => visitor.visit_f64(Scanner::new(text.as_bytes()).float()?),
                }
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_bool(self.take(b"true") || self.expect(b"false").map(|()| false)?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_u64(self.unsigned()?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_i64(self.signed()?)
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_u128(self.number()?.parse().map_err(|_| Malformed)?)
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_i128(self.number()?.parse().map_err(|_| Malformed)?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_f64(self.float()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        visitor.visit_string(String::from_utf8(self.string()?.into_owned()).map_err(|_| Malformed)?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        if self.take(b"null") { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.expect(b"null")?;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Scanned<V::Value> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Scanned<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.open(b"[")?;
        let value = visitor.visit_seq(&mut *self)?;
        self.close(b"]").map(|()| value)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Scanned<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Scanned<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.open(b"{")?;
        let value = visitor.visit_map(&mut *self)?;
        self.close(b"}").map(|()| value)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: Names, visitor: V) -> Scanned<V::Value> {
        self.open(b"{")?;
        // `Scanner::field` takes the closing bracket, which keeps that code out of each type.
        visitor.visit_map(Named(self, names))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: Names, visitor: V) -> Scanned<V::Value> {
        let has_content = self.peek()? == b'{';
        if has_content {
            self.open(b"{")?;
        }
        let value = visitor.visit_enum(Named(self, names))?;
        if has_content { self.close(b"}").map(|()| value) } else { Ok(value) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.skip()?;
        visitor.visit_unit()
    }

    forward!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    forward!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_string: deserialize_char deserialize_str deserialize_identifier);
    forward!(deserialize_any: deserialize_bytes deserialize_byte_buf);
}

/// The key of a map. JSON puts it in quotes even if it is a number or a boolean.
struct Key<'a, 'de>(&'a mut Scanner<'de>);

/// Defines methods of a `Deserializer` for a [`Key`] whose value stands inside the quotes.
macro_rules! unquoted {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
            self.0.expect(b"\"")?;
            let value = self.0.$method(visitor)?;
            self.0.expect(b"\"").map(|()| value)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Key<'_, 'de> {
    type Error = Malformed;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Scanned<V::Value> {
        self.0.deserialize_string(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Scanned<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: Names, visitor: V) -> Scanned<V::Value> {
        self.0.deserialize_enum("", names, visitor)
    }

    unquoted!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_bool);
    unquoted!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128);

    serde::forward_to_deserialize_any! {
        f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct map struct identifier
        ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for Scanner<'de> {
    type Error = Malformed;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Scanned<Option<T::Value>> {
        self.has_item().then(|| seed.deserialize(self)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Scanner<'de> {
    type Error = Malformed;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Scanned<Option<K::Value>> {
        self.has_item().then(|| seed.deserialize(Key(self))).transpose()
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

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Scanned<V::Value> {
        self.expect(b":")?;
        de::Deserializer::deserialize_seq(self, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: Names, visitor: V) -> Scanned<V::Value> {
        self.expect(b":")?;
        de::Deserializer::deserialize_struct(self, "", names, visitor)
    }
}
