//! Declares a vendor's C interface. The driver's tests read the same declarations with a macro of
//! their own, and compile them against the vendors' headers.

/// A structure that we only read may stop short of the vendor's. Fields whose names begin with
/// `unused` only keep the others in place.
macro_rules! bindings {
    (
        handles { $($handle:ident),* }
        constants { $($constant:ident: $constant_type:ty = $value:expr;)* }
        structures { $($structure:ident { $($field:ident: $field_type:ty),* $(,)? })* }
        callbacks { $(fn $callback:ident($($given:ty),* $(,)?) -> $answer:ty;)* }
        functions { $(fn $function:ident($($argument:ty),* $(,)?) -> $result:ty;)* }
    ) => {
        $(
            #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
            #[repr(transparent)]
            pub struct $handle(pub usize);
        )*
        $(pub const $constant: $constant_type = $value;)*
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $structure { $(pub $field: $field_type),* }
        )*
        $(
            #[derive(Clone, Copy)]
            #[repr(transparent)]
            pub struct $callback(pub unsafe extern "C" fn($($given),*) -> $answer);
        )*

        pub struct Table {
            $(pub $function: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Table {
            /// # Safety
            /// `find` must give the address of the vendor's function of that name.
            pub unsafe fn of(find: impl Fn(&str) -> Option<usize>) -> Result<Self, String> {
                let find = |name| find(name).ok_or_else(|| format!("it has no function {name}"));
                Ok(Self {
                    // SAFETY: the tests check each declared type against the vendor's header.
                    $($function: unsafe {
                        std::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) -> $result>(
                            find(stringify!($function))?,
                        )
                    },)*
                })
            }
        }
    };
}
