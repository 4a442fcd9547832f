//! The safe calls, on slices and vectors.

use std::sync::{Arc, Mutex};

use half::{bf16, f16};

use crate::{Buffer, Call, Element, Error, Operation, ProcessGroup, Reduction, Work, lock};

/// # Safety
/// Whatever ranks exchange or reduce under this name must be a valid value, and the type must have
/// no padding.
pub unsafe trait Value: Copy + Send + 'static {
    const NAME: &str;
}

macro_rules! values {
    ($($type:ty = $name:literal),*) => {$(
        // SAFETY: any bits are a valid number, and reductions keep a `bool` at 0 or 1.
        unsafe impl Value for $type {
            const NAME: &str = $name;
        }
    )*};
}

values!(f64 = "float64", f32 = "float32", f16 = "float16", bf16 = "bfloat16", bool = "bool");
values!(i8 = "int8", i16 = "int16", i32 = "int32", i64 = "int64");
values!(u8 = "uint8", u16 = "uint16", u32 = "uint32", u64 = "uint64");

fn operation<T: Value>(
    call: Call,
    inputs: &[impl AsRef<[T]>],
    outputs: &mut [impl AsMut<[T]>],
) -> Operation {
    Operation {
        element: Element::new(T::NAME, size_of::<T>() as u32),
        inputs: inputs.iter().map(|it| Buffer::of(it.as_ref())).collect(),
        outputs: outputs.iter_mut().map(|it| Buffer::of_mut(it.as_mut())).collect(),
        ..Operation::bare(call)
    }
}

/// An operation that owns its buffers.
#[derive(Debug)]
pub struct Pending<T> {
    work: Work,
    outputs: Arc<Mutex<Vec<Vec<T>>>>,
}

impl<T> Pending<T> {
    /// Gives the outputs back.
    pub fn wait(self) -> Result<Vec<Vec<T>>, Error> {
        self.work.wait().map(|_| std::mem::take(&mut *lock(&self.outputs)))
    }
}

impl ProcessGroup {
    /// [`Call`] says which buffers each takes. Returns the peer of a receive.
    pub fn run<T: Value>(
        &self,
        call: Call,
        inputs: &[&[T]],
        outputs: &mut [&mut [T]],
    ) -> Result<usize, Error> {
        // SAFETY: the slices are borrowed until it returns.
        unsafe { self.run_raw(operation(call, inputs, outputs), None, &|| false) }
    }

    pub fn start<T: Value>(
        &self,
        call: Call,
        inputs: Vec<Vec<T>>,
        mut outputs: Vec<Vec<T>>,
    ) -> Result<Pending<T>, Error> {
        let operation = operation(call, &inputs, &mut outputs);
        let outputs = Arc::new(Mutex::new(outputs));
        // SAFETY: the operation keeps the vectors alive, and `Pending` gives them back only at its end.
        let work = unsafe { self.start_raw(operation, None, (inputs, outputs.clone())) }?;
        Ok(Pending { work, outputs })
    }

    pub fn all_reduce<T: Value>(&self, data: &mut [T], how: Reduction) -> Result<(), Error> {
        self.run(Call::AllReduce(how), &[], &mut [data]).map(drop)
    }

    pub fn barrier(&self) -> Result<(), Error> {
        // SAFETY: it has no buffers.
        unsafe { self.run_raw(Operation::bare(Call::Barrier), None, &|| false) }.map(drop)
    }
}
