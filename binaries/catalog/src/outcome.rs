//! The four things that can become of a kernel on a device.

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Native,
    Jit,
    /// The device lacks something that the kernel needs.
    Unsupported,
    NoImage,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Jit => "jit",
            Self::Unsupported => "unsupported",
            Self::NoImage => "no-image",
        }
    }

    pub fn runs(self) -> bool {
        self <= Self::Jit
    }
}

/// How many kernels have each [`Outcome`].
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Counts {
    pub native: usize,
    pub jit: usize,
    pub unsupported: usize,
    pub no_image: usize,
}

impl Counts {
    pub fn add(&mut self, outcome: Outcome, kernels: usize) {
        *match outcome {
            Outcome::Native => &mut self.native,
            Outcome::Jit => &mut self.jit,
            Outcome::Unsupported => &mut self.unsupported,
            Outcome::NoImage => &mut self.no_image,
        } += kernels;
    }

    /// In the order of [`Outcome`].
    pub fn all(self) -> [usize; 4] {
        [self.native, self.jit, self.unsupported, self.no_image]
    }

    pub fn total(self) -> usize {
        self.all().iter().sum()
    }
}

impl FromIterator<Outcome> for Counts {
    fn from_iter<T: IntoIterator<Item = Outcome>>(outcomes: T) -> Self {
        let mut counts = Self::default();
        outcomes.into_iter().for_each(|outcome| counts.add(outcome, 1));
        counts
    }
}
