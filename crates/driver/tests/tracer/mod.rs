//! The tracer's bindings, read with a `bindings!` that describes them.
#![allow(dead_code)]

use std::ffi::c_void;

/// As `shape.hpp` spells it.
trait Spelled {
    fn spelling() -> String;
}

macro_rules! spelled {
    ($($rust:ty = $c:expr),*) => {
        $(impl $crate::tracer::Spelled for $rust {
            fn spelling() -> String {
                $c.to_owned()
            }
        })*
    };
}

spelled! {
    () = "void", c_void = "void", i8 = "int8_t", i32 = "int32_t", i64 = "int64_t", u8 = "uint8_t",
    u32 = "uint32_t", u64 = "uint64_t", usize = "size_t"
}

impl<T: Spelled> Spelled for *mut T {
    fn spelling() -> String {
        format!("pointer<{}>", T::spelling())
    }
}

impl<T: Spelled> Spelled for *const T {
    fn spelling() -> String {
        format!("pointer<const {}>", T::spelling())
    }
}

impl<T: Spelled, const N: usize> Spelled for [T; N] {
    fn spelling() -> String {
        format!("array<{}, {N}>", T::spelling())
    }
}

/// Only functions are optional.
impl<F> Spelled for Option<F> {
    fn spelling() -> String {
        "callback".to_owned()
    }
}

macro_rules! signature {
    ($result:ty; $($argument:ty),*) => {
        format!("{} (*)({})", <$result>::spelling(), <[String]>::join(&[$(<$argument>::spelling()),*], ", "))
    };
}

macro_rules! bindings {
    (
        handles { $($handle:ident),* }
        constants { $($constant:ident: $constant_type:ty = $value:expr;)* }
        structures { $($structure:ident { $($field:ident: $field_type:ty),* $(,)? })* }
        callbacks { $(fn $callback:ident($($given:ty),* $(,)?) -> $answer:ty;)* }
        functions { $(fn $function:ident($($argument:ty),* $(,)?) -> $result:ty;)* }
    ) => {
        $(#[repr(C)] struct $handle(usize);)*
        $(#[repr(C)] struct $callback(usize);)*
        $(#[repr(C)] struct $structure { $($field: $field_type),* })*
        spelled!($($handle = stringify!($handle)),*);
        spelled!($($callback = "callback"),*);
        spelled!($($structure = stringify!($structure)),*);

        pub fn describe() -> accelkit_driver::abi::Description {
            use $crate::tracer::Spelled;
            accelkit_driver::abi::Description {
                constants: vec![$((stringify!($constant), <$constant_type>::into($value))),*],
                structures: vec![$(accelkit_driver::abi::Structure {
                    name: stringify!($structure),
                    size: size_of::<$structure>(),
                    fields: [$((
                        stringify!($field).trim_start_matches("r#"),
                        std::mem::offset_of!($structure, $field),
                        <$field_type>::spelling(),
                    )),*].into_iter().filter(|field| !field.0.starts_with("unused")).collect(),
                }),*],
                functions: vec![
                    $((concat!("*(", stringify!($callback), ")nullptr"), signature!($answer; $($given),*)),)*
                    $((stringify!($function), signature!($result; $($argument),*)),)*
                ],
            }
        }
    };
}

#[path = "../../../tracer/src/cupti/cuda_sys.rs"]
pub mod cuda;
#[path = "../../../tracer/src/cupti/sys.rs"]
pub mod cupti;
#[path = "../../../tracer/src/opencl/sys.rs"]
pub mod opencl;
#[path = "../../../tracer/src/pti/sys.rs"]
pub mod pti;
#[path = "../../../tracer/src/rocprofiler/sys.rs"]
pub mod rocprofiler;
