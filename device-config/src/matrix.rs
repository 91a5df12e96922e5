//! The `joint_matrix` shapes that a device offers, and those that an image asks for.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MatrixType {
    Bf16,
    Fp16,
    Tf32,
    Fp32,
    Fp64,
    Sint8,
    Sint16,
    Sint32,
    Sint64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
}

impl MatrixType {
    /// In the order of declaration.
    pub(crate) const NAMED: [(Self, &'static str); 13] = [
        (Self::Bf16, "bf16"),
        (Self::Fp16, "fp16"),
        (Self::Tf32, "tf32"),
        (Self::Fp32, "fp32"),
        (Self::Fp64, "fp64"),
        (Self::Sint8, "sint8"),
        (Self::Sint16, "sint16"),
        (Self::Sint32, "sint32"),
        (Self::Sint64, "sint64"),
        (Self::Uint8, "uint8"),
        (Self::Uint16, "uint16"),
        (Self::Uint32, "uint32"),
        (Self::Uint64, "uint64"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    /// Takes `fp16` or `matrix_type::fp16`.
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.strip_prefix("matrix_type::").unwrap_or(text);
        Self::NAMED.iter().find(|row| row.1.eq_ignore_ascii_case(name)).map(|row| row.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Exactly(u32),
    UpTo(u32),
}

impl Extent {
    fn allows(self, size: u32) -> bool {
        match self {
            Self::Exactly(exact) => size == exact,
            Self::UpTo(most) => size <= most,
        }
    }
}

/// D = A × B + C, where A is m × k and B is k × n, for any choice from each list of types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatrixCombination {
    pub a: Vec<MatrixType>,
    pub b: Vec<MatrixType>,
    pub c: Vec<MatrixType>,
    pub d: Vec<MatrixType>,
    pub m: Extent,
    pub n: Extent,
    pub k: Extent,
}

fn fields<const COUNT: usize>(text: &str) -> Option<[&str; COUNT]> {
    text.split(',').map(str::trim).collect::<Vec<_>>().try_into().ok()
}

/// Whether `type,use,rows,cols` is offered; `None` if it is not understood.
pub(crate) fn offers_matrix(offered: &[MatrixCombination], shape: &str) -> Option<bool> {
    let [element, role, rows, columns] = fields(shape)?;
    let element = MatrixType::parse(element)?;
    let (rows, columns) = (rows.parse().ok()?, columns.parse().ok()?);
    let fits = |types: &[MatrixType], height: Extent, width: Extent| {
        types.contains(&element) && height.allows(rows) && width.allows(columns)
    };
    let mut offered = offered.iter();
    match role.strip_prefix("use::").unwrap_or(role) {
        "a" => Some(offered.any(|shape| fits(&shape.a, shape.m, shape.k))),
        "b" => Some(offered.any(|shape| fits(&shape.b, shape.k, shape.n))),
        "accumulator" => Some(
            offered
                .any(|shape| fits(&shape.c, shape.m, shape.n) || fits(&shape.d, shape.m, shape.n)),
        ),
        _ => None,
    }
}

/// Whether `A,B,C,D,M,K,N` is offered; `None` if it is not understood.
pub(crate) fn offers_multiply_add(offered: &[MatrixCombination], shape: &str) -> Option<bool> {
    let [a, b, c, d, m, k, n] = fields(shape)?;
    let [a, b, c, d] = [a, b, c, d].map(MatrixType::parse);
    let types = [a?, b?, c?, d?];
    let (m, k, n) = (m.parse().ok()?, k.parse().ok()?, n.parse().ok()?);
    Some(offered.iter().any(|shape| {
        let lists = [&shape.a, &shape.b, &shape.c, &shape.d];
        let typed = lists.iter().zip(&types).all(|(list, wanted)| list.contains(wanted));
        typed && shape.m.allows(m) && shape.k.allows(k) && shape.n.allows(n)
    }))
}
