//! The macro that turns a list of fields into a struct and its codec.

/// Declares structs that implement `Wire`, `Clone`, `Debug`, `Default` and `PartialEq`.
///
/// ```text
/// message! {
///     pub struct Example {
///         index: i32,                                // in every version
///         epoch: i32 [9..] = -1,                     // from version 9; -1 by default
///         name: Option<String> [0.., nullable 10..], // `None` is written as "" before 10
///         directory: Uuid [17.., tag 0],             // written unless it is the default
///     }
/// }
/// ```
///
/// A field outside its versions is not written, and reads as its default. An `Option` defaults
/// to `None`. Tagged fields must be listed in the order of their tags.
macro_rules! message {
    ($(
        $(#[$struct_attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_attribute:meta])*
            $field:ident: $type:ty
            $([$versions:pat $(, nullable $nullable:pat)? $(, tag $tag:literal)?])?
            $(= $default:expr)?
        ),* $(,)?}
    )*) => {$(
        $(#[$struct_attribute])*
        #[derive(Clone, Debug, PartialEq)]
        $visibility struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self { $($field: $crate::protocol::message!(@default $type $(, $default)?),)* }
            }
        }

        #[cfg(test)]
        impl $crate::protocol::tests::Random for $name {
            fn random(rng: &mut fastrand::Rng) -> Self {
                let mut message = Self::default();
                $(if rng.u8(..4) > 0 {
                    message.$field = $crate::protocol::tests::Random::random(rng);
                })*
                message
            }
        }

        impl $crate::protocol::Wire for $name {
            #[inline]
            fn set_throttle_time(&mut self, _milliseconds: i32) {
                $($crate::protocol::message!(@throttle $field (self.$field) _milliseconds);)*
            }

            #[inline]
            fn read(
                reader: &mut $crate::protocol::Reader,
                version: $crate::protocol::Version,
            ) -> ::std::result::Result<Self, $crate::protocol::DecodeError> {
                let mut message = Self::default();
                $($crate::protocol::message!(
                    @read reader version (message.$field)
                    $($versions $(, nullable $nullable)? $(, tag $tag)?)?
                );)*
                if version.flexible {
                    let _message = &mut message;
                    reader.tagged_fields(|_tag, _reader| {
                        $($($(if _tag == $tag && matches!(version.number, $versions) {
                            _message.$field = _reader.read(version)?;
                        })?)?)*
                        Ok(())
                    })?;
                }
                Ok(message)
            }

            #[inline]
            fn write(&self, writer: &mut $crate::protocol::Writer, version: $crate::protocol::Version) {
                $($crate::protocol::message!(
                    @write writer version (self.$field)
                    $($versions $(, nullable $nullable)? $(, tag $tag)?)?
                );)*
                if version.flexible {
                    let tagged: &[(u32, bool, &dyn Fn(&mut $crate::protocol::Writer))] = &[$($($((
                        $tag,
                        matches!(version.number, $versions) && self.$field != Self::default().$field,
                        &|writer| writer.write(&self.$field, version),
                    ),)?)?)*];
                    writer.varint(tagged.iter().filter(|field| field.1).count());
                    for &(tag, present, value) in tagged {
                        if present {
                            writer.tagged_field(tag, value);
                        }
                    }
                }
            }
        }
    )*};

    (@throttle throttle_time_ms ($place:expr) $value:ident) => { $place = $value };
    (@throttle $field:ident ($place:expr) $value:ident) => {};

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };

    (@read $reader:ident $version:ident ($place:expr)) => {
        $place = $reader.read($version)?
    };
    (@read $reader:ident $version:ident ($place:expr) $versions:pat $(, nullable $nullable:pat)?) => {
        if matches!($version.number, $versions) {
            $place = $(if !matches!($version.number, $nullable) {
                $crate::protocol::Wire::read_required($reader, $version)?
            } else)? {
                $reader.read($version)?
            };
        }
    };
    (@write $writer:ident $version:ident ($place:expr)) => {
        $writer.write(&$place, $version)
    };
    (@write $writer:ident $version:ident ($place:expr) $versions:pat $(, nullable $nullable:pat)?) => {
        if matches!($version.number, $versions) {
            $(if !matches!($version.number, $nullable) {
                $crate::protocol::Wire::write_required(&$place, $writer, $version);
            } else)? {
                $writer.write(&$place, $version);
            }
        }
    };
    // Tagged fields come after all the others.
    (@$direction:ident $stream:ident $version:ident ($place:expr) $versions:pat, tag $tag:literal) => {};
}

pub(crate) use message;
