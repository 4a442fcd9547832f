//! Plain data as bytes: all that a sandboxed worker may send.
//!
//! A value is a tag and its contents, and every number and length takes 8 bytes. Decoding makes only
//! built-in values, refers to nothing twice, and reserves nothing for what a length merely claims.
//! Arrays and handles are extensions: plain data that the caller's function checks and converts.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyComplex, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PySet,
    PyString, PyTuple,
};

/// Hashing and freeing a value recurse as deeply as it is nested.
const MAX_DEPTH: usize = 100;

const NONE: u8 = b'N';
const TRUE: u8 = b'T';
const FALSE: u8 = b'F';
const INT: u8 = b'i';
/// In hexadecimal, which takes linear time to read.
const LONG_INT: u8 = b'I';
const FLOAT: u8 = b'f';
const COMPLEX: u8 = b'c';
const STR: u8 = b's';
const BYTES: u8 = b'b';
const BYTEARRAY: u8 = b'B';
const LIST: u8 = b'[';
const TUPLE: u8 = b'(';
const DICT: u8 = b'{';
const SET: u8 = b'<';
const FROZENSET: u8 = b'>';
const EXTENSION: u8 = b'x';

/// File names may hold lone surrogates.
const ENCODING: (&str, &str) = ("utf-8", "surrogatepass");

type Object<'py> = Bound<'py, PyAny>;

fn deeper(depth: usize) -> PyResult<usize> {
    if depth == MAX_DEPTH {
        let why = format!("it contains itself, or is nested more than {MAX_DEPTH} deep");
        return Err(PyValueError::new_err(why));
    }
    Ok(depth + 1)
}

struct Writer<'a, 'py> {
    bytes: Vec<u8>,
    convert: &'a Object<'py>,
}

impl<'py> Writer<'_, 'py> {
    fn word(&mut self, tag: u8, word: u64) {
        self.bytes.push(tag);
        self.bytes.extend_from_slice(&word.to_le_bytes());
    }

    fn run(&mut self, tag: u8, bytes: &[u8]) {
        self.word(tag, bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }

    fn items(
        &mut self,
        tag: u8,
        mut items: impl ExactSizeIterator<Item = Object<'py>>,
        depth: usize,
    ) -> PyResult<()> {
        self.word(tag, items.len() as u64);
        items.try_for_each(|item| self.value(&item, deeper(depth)?))
    }

    fn value(&mut self, value: &Object<'py>, depth: usize) -> PyResult<()> {
        if value.is_none() {
            self.bytes.push(NONE);
        } else if let Ok(text) = value.cast_exact::<PyString>() {
            match text.to_str() {
                Ok(text) => self.run(STR, text.as_bytes()),
                Err(_) => self.run(STR, text.call_method1("encode", ENCODING)?.extract()?),
            }
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(number) => self.word(INT, number as u64),
                Err(_) => {
                    let digits = value.call_method1("__format__", ("x",))?;
                    self.run(LONG_INT, digits.extract::<&str>()?.as_bytes());
                }
            }
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.word(FLOAT, number.value().to_bits());
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.bytes.push(if flag.is_true() { TRUE } else { FALSE });
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.items(TUPLE, tuple.iter(), depth)?;
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            // Another thread may change these while `convert` runs.
            self.items(LIST, list.to_tuple().iter(), depth)?;
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            self.word(DICT, dict.len() as u64);
            for (key, item) in dict.copy()? {
                self.value(&key, deeper(depth)?)?;
                self.value(&item, depth + 1)?;
            }
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            self.run(BYTES, bytes.as_bytes());
        } else {
            self.rare(value, depth)?;
        }
        Ok(())
    }

    fn rare(&mut self, value: &Object<'py>, depth: usize) -> PyResult<()> {
        if let Ok(bytes) = value.cast_exact::<PyByteArray>() {
            self.run(BYTEARRAY, &bytes.to_vec());
        } else if let Ok(number) = value.cast_exact::<PyComplex>() {
            self.word(COMPLEX, number.real().to_bits());
            self.bytes.extend_from_slice(&number.imag().to_le_bytes());
        } else if let Ok(set) = value.cast_exact::<PySet>() {
            self.items(SET, set.iter().collect::<Vec<_>>().into_iter(), depth)?;
        } else if let Ok(set) = value.cast_exact::<PyFrozenSet>() {
            self.items(FROZENSET, set.iter(), depth)?;
        } else {
            let (is_extension, plain): (bool, Object<'_>) =
                self.convert.call1((value,))?.extract()?;
            self.bytes.extend(is_extension.then_some(EXTENSION));
            self.value(&plain, deeper(depth)?)?;
        }
        Ok(())
    }
}

/// `convert` is given every other object. It returns whether that is an extension, and its plain form.
#[pyfunction]
pub fn dump_plain<'py>(
    value: &Object<'py>,
    convert: &Object<'py>,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut writer = Writer { bytes: Vec::with_capacity(256), convert };
    writer.value(value, 0)?;
    Ok(PyBytes::new(value.py(), &writer.bytes))
}

struct Reader<'a, 'py> {
    rest: &'a [u8],
    extend: &'a Object<'py>,
}

fn cut_short() -> PyErr {
    PyValueError::new_err("it ends too early")
}

impl<'a, 'py> Reader<'a, 'py> {
    fn word(&mut self) -> PyResult<u64> {
        let (word, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(u64::from_le_bytes(*word))
    }

    fn run(&mut self) -> PyResult<&'a [u8]> {
        let length = self.word()? as usize;
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    fn items(&mut self, depth: usize) -> PyResult<Vec<Object<'py>>> {
        let mut items = Vec::new();
        for _ in 0..self.word()? {
            items.push(self.value(deeper(depth)?)?);
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> PyResult<Object<'py>> {
        let py = self.extend.py();
        Ok(match *self.rest.split_off_first().ok_or_else(cut_short)? {
            NONE => py.None().into_bound(py),
            tag @ (TRUE | FALSE) => PyBool::new(py, tag == TRUE).to_owned().into_any(),
            INT => PyInt::new(py, self.word()? as i64).into_any(),
            LONG_INT => py.get_type::<PyInt>().call1((PyBytes::new(py, self.run()?), 16))?,
            FLOAT => PyFloat::new(py, f64::from_bits(self.word()?)).into_any(),
            COMPLEX => {
                let (real, imaginary) = (self.word()?, self.word()?);
                PyComplex::from_doubles(py, f64::from_bits(real), f64::from_bits(imaginary))
                    .into_any()
            }
            STR => {
                let bytes = self.run()?;
                match PyString::from_bytes(py, bytes) {
                    Ok(text) => text.into_any(),
                    Err(_) => PyBytes::new(py, bytes).call_method1("decode", ENCODING)?,
                }
            }
            BYTES => PyBytes::new(py, self.run()?).into_any(),
            BYTEARRAY => PyByteArray::new(py, self.run()?).into_any(),
            LIST => PyList::new(py, self.items(depth)?)?.into_any(),
            TUPLE => PyTuple::new(py, self.items(depth)?)?.into_any(),
            SET => PySet::new(py, self.items(depth)?)?.into_any(),
            FROZENSET => PyFrozenSet::new(py, self.items(depth)?)?.into_any(),
            DICT => {
                let dict = PyDict::new(py);
                for _ in 0..self.word()? {
                    dict.set_item(self.value(deeper(depth)?)?, self.value(depth + 1)?)?;
                }
                dict.into_any()
            }
            EXTENSION => {
                let plain = self.value(deeper(depth)?)?;
                self.extend.call1((plain,))?
            }
            tag => return Err(PyValueError::new_err(format!("it has the unknown tag {tag:#04x}"))),
        })
    }
}

/// `extend` is given each extension's plain form, and returns its object.
#[pyfunction]
pub fn load_plain<'py>(bytes: &[u8], extend: &Object<'py>) -> PyResult<Object<'py>> {
    let mut reader = Reader { rest: bytes, extend };
    let value = reader.value(0)?;
    if reader.rest.is_empty() {
        Ok(value)
    } else {
        Err(PyValueError::new_err("it goes on after its end"))
    }
}
