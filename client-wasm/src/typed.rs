//! Reading a call's arguments as Rust types.
//!
//! [`arguments!`] declares a struct that reads itself from a JavaScript object. It also writes the same type into the
//! generated TypeScript declarations, so `tsc` checks that each caller passes what the operation reads.

use pi_env_client::Outcome;
use pi_env_client::path::Text;
use wasm_bindgen::prelude::*;

use crate::values::Args;

/// An object of options that may be left out as a whole. Each of its fields is then absent.
pub type Options<T> = T;

// The Rust types of the fields, as TypeScript knows them.
#[wasm_bindgen(typescript_custom_section)]
const FIELD_TYPES: &str = "
type Args = unknown;
type bool = boolean;
type f64 = number;
type Path = string;
type String = string;
type Pair = readonly [string, string];
type Vec<T> = readonly T[];
type Option<T> = T | undefined | null;
type Options<T> = T | undefined;
type Fields<T> = Partial<T> & { [K in keyof T as undefined extends T[K] ? never : K]: T[K] };
";

/// A string whose lone surrogates stay.
pub struct Path(pub Text);

/// A name and its value.
pub type Pair = (String, String);

/// A type that an argument can have.
pub trait FromJs: Sized {
    /// Fails with `EINVAL` or `too_large` if the value is of no use.
    fn from_js(value: &Args) -> Outcome<Self>;

    /// Whether an `Option` of this type takes the value for `None`.
    fn is_absent(value: &Args) -> bool {
        value.0.is_null_or_undefined()
    }
}

impl Args {
    /// The value as `T`.
    pub fn read<T: FromJs>(&self) -> Outcome<T> {
        T::from_js(self)
    }

    /// A property of the value as `T`. It is kept out of line, since each field of each struct calls it.
    #[inline(never)]
    pub fn field<T: FromJs>(&self, key: &str) -> Outcome<T> {
        self.get(key).read()
    }
}

impl FromJs for Args {
    fn from_js(value: &Args) -> Outcome<Self> {
        Ok(Self(value.0.clone()))
    }
}

impl FromJs for bool {
    fn from_js(value: &Args) -> Outcome<Self> {
        Ok(value.0.is_truthy())
    }
}

/// What is no number becomes NaN, which the core then judges as Node does. That goes for `null` too.
impl FromJs for f64 {
    fn from_js(value: &Args) -> Outcome<Self> {
        Ok(value.0.as_f64().unwrap_or(Self::NAN))
    }

    fn is_absent(value: &Args) -> bool {
        value.0.is_undefined()
    }
}

impl FromJs for String {
    fn from_js(value: &Args) -> Outcome<Self> {
        value.string()
    }
}

impl FromJs for Path {
    fn from_js(value: &Args) -> Outcome<Self> {
        value.text().map(Self)
    }
}

impl FromJs for Pair {
    fn from_js(value: &Args) -> Outcome<Self> {
        Ok((value.field("0")?, value.field("1")?))
    }
}

impl<T: FromJs> FromJs for Vec<T> {
    fn from_js(value: &Args) -> Outcome<Self> {
        value.items()?.iter().map(T::from_js).collect()
    }
}

impl<T: FromJs> FromJs for Option<T> {
    fn from_js(value: &Args) -> Outcome<Self> {
        if T::is_absent(value) { Ok(None) } else { value.read().map(Some) }
    }
}

/// Declares structs of arguments. Their fields have the names of the JavaScript properties.
macro_rules! arguments {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[allow(non_snake_case, reason = "the fields are named as in JavaScript")]
        pub struct $name {
            $(pub $field: $kind,)*
        }

        impl $crate::typed::FromJs for $name {
            fn from_js(value: &$crate::values::Args) -> pi_env_client::Outcome<Self> {
                Ok(Self { $($field: value.field(stringify!($field))?,)* })
            }

            fn is_absent(value: &$crate::values::Args) -> bool {
                !value.0.is_object()
            }
        }

        const _: () = {
            #[wasm_bindgen::prelude::wasm_bindgen(typescript_custom_section)]
            const DECLARATION: &str = concat!(
                "export type ", stringify!($name), " = Fields<{ ",
                $(stringify!($field), ": ", stringify!($kind), "; ",)*
                "}>;"
            );
        };
    )*};
}

pub(crate) use arguments;

/// A path that was left out stands for the env's folder.
pub fn or_empty(path: Option<Path>) -> Text {
    path.map(|path| path.0).unwrap_or_default()
}
