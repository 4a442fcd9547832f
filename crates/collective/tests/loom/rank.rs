//! One of two ranks on one host.

use std::rc::Rc;

use crate::segment::Segment;

pub struct Rank {
    pub segment: Rc<Segment>,
    pub seat: usize,
}

impl Rank {
    pub fn neighbours(&self) -> &[usize] {
        &[0, 1]
    }
}
