/// A map from the module's ids to the output's, which is cleared at the cost of what it holds.
pub struct Table {
    /// One more than the number; zero for what the output lacks.
    slots: Vec<u32>,
    pub order: Vec<u32>,
}

impl Table {
    pub fn new(size: usize) -> Self {
        Self { slots: vec![0; size], order: Vec::with_capacity(size) }
    }

    #[inline(always)]
    pub fn has(&self, id: u32) -> bool {
        self.slots[id as usize] != 0
    }

    #[inline(always)]
    pub fn number(&self, id: u32) -> u32 {
        self.slots[id as usize].wrapping_sub(1)
    }

    /// Whether it is new.
    #[inline(always)]
    pub fn add(&mut self, id: u32) -> bool {
        let is_new = !self.has(id);
        if is_new {
            self.order.push(id);
            self.slots[id as usize] = self.order.len() as u32;
        }
        is_new
    }

    /// For ids that are numbered otherwise than in the order of adding.
    pub fn renumber(&mut self, id: u32, number: u32) {
        self.slots[id as usize] = number + 1;
    }

    pub fn clear(&mut self) {
        self.order.drain(..).for_each(|id| self.slots[id as usize] = 0);
    }
}
