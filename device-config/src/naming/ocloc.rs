//! What `ocloc -device` takes beyond the names in the table. Names are lookup keys, with `_` for `-`.

use crate::IpVersion;

/// Steppings, and two names that `ocloc` has deprecated.
const STEPPINGS: &str = "\
    arl=12.74.4 lnl=20.4.4 dg2_g10_a0=12.55.0 dg2_g10_a1=12.55.1 dg2_g10_b0=12.55.4 \
    dg2_g10_c0=12.55.8 dg2_g11_a0=12.56.0 dg2_g11_b0=12.56.4 dg2_g11_b1=12.56.5 \
    dg2_g12_a0=12.57.0 pvc_sdv=12.60.1 pvc_xl_a0=12.60.0 pvc_xl_a0p=12.60.1 pvc_xt_a0=12.60.3 \
    pvc_xt_b0=12.60.5 pvc_xt_b1=12.60.6 pvc_xt_c0=12.60.7 pvc_xt_c0_vg=12.61.7 mtl_u_a0=12.70.0 \
    mtl_u_b0=12.70.4 mtl_h_a0=12.71.0 mtl_h_b0=12.71.4 arl_h_a0=12.74.0 arl_h_b0=12.74.4 \
    bmg_g21_a0=20.1.0 bmg_g21_a1=20.1.0 bmg_g21_b0=20.1.0 bmg_g31_a0=20.2.0 lnl_a0=20.4.0 \
    lnl_a1=20.4.1 lnl_b0=20.4.4 ptl_h_a0=30.0.0 ptl_h_b0=30.0.4 ptl_u_a0=30.1.0 wcl_a0=30.3.0 \
    wcl_a1=30.3.1 nvl_s_a0=30.4.0 nvl_s_b0=30.4.4 nvl_u_a0=30.5.0 nvl_u_a1=30.5.1 \
    nvl_u_b0=30.5.4 nvl_p_a0=35.10.0 nvl_p_b0=35.10.4 cri_a0=35.11.0";

/// The version that `ocloc` builds for a name, where the table does not list it first.
const BUILT_FOR: &str = "\
    dg2=12.55.8 mtl=12.70.4 bmg=20.1.0 ptl=30.0.4 bmg_g21=20.1.0 ptl_u=30.1.0 wcl=30.3.1";

/// Each product's PCI device ids.
#[rustfmt::skip]
const PCI_IDS: &[(&str, &str)] = &[
    ("tgllp", "9a40 9a49 9a59 9a60 9a68 9a70 9a78"),
    ("rkl", "4c80 4c8a 4c8b 4c8c 4c90 4c9a"),
    ("adl_s", "4680 4682 4688 468a 468b 4690 4692 4693 a780 a781 a782 a783 a788 a789 a78a \
        a78b"),
    ("adl_p", "4626 4628 462a 46a0 46a1 46a3 46a6 46a8 46aa 46b0 46b1 46b3 46c0 46c1 46c3 \
        a720 a721 a7a0 a7a1 a7a8 a7a9 a7aa a7ab a7ac a7ad"),
    ("adl_n", "46d0 46d1 46d2 46d3 46d4"),
    ("dg1", "4905 4906 4907 4908 4909"),
    ("acm_g10", "4f80 4f81 4f82 4f83 4f84 5690 5691 5692 56a0 56a1 56a2 56af 56be 56bf 56c0 \
        56c2"),
    ("acm_g11", "4f87 4f88 5693 5694 5695 56a5 56a6 56b0 56b1 56ba 56bb 56bc 56bd 56c1"),
    ("acm_g12", "4f85 4f86 5696 5697 56a3 56a4 56b2 56b3"),
    ("pvc", "0b69 0b6e 0bd0 0bd5 0bd6 0bd7 0bd8 0bd9 0bda 0bdb"),
    ("pvc_vg", "0bd4"),
    ("mtl_u", "7d40 7d41 7d45 7d67"),
    ("mtl_h", "7d55 7dd5"),
    ("arl_h", "7d51 7dd1"),
    ("bmg_g21", "e202 e209 e20b e20c e20d e210 e211 e212 e215 e216"),
    ("bmg_g31", "e220 e221 e222 e223"),
    ("lnl_m", "6420 64a0 64b0"),
    ("ptl_h", "b080 b081 b082 b083 b084 b085 b086 b087 b08f b0a0 b0b0"),
    ("ptl_u", "b090"),
    ("wcl", "fd80 fd81"),
    ("nvl_s", "d740 d743 d744"),
    ("nvl_u", "d741 d742 d745"),
    ("nvl_p", "d74a d74b d750 d751 d752 d753 d754 d755 d756 d757 d75f"),
    ("cri", "674c"),
];

fn look_up(table: &str, name: &str) -> Option<IpVersion> {
    let mut rows = table.split(' ').filter_map(|row| row.split_once('='));
    IpVersion::parse(rows.find(|row| row.0 == name)?.1)
}

/// For `pvc_xt_b0`, `12.60.5`, or that version as the one number that drivers report.
pub fn stepping(name: &str) -> Option<IpVersion> {
    let packed = || name.parse().ok().map(IpVersion).filter(|version| version.architecture() > 0);
    IpVersion::parse(name).or_else(|| look_up(STEPPINGS, name)).or_else(packed)
}

pub fn built_for(name: &str) -> Option<IpVersion> {
    look_up(BUILT_FOR, name)
}

/// For `0xe20b`, or `8086:e20b` as `lspci -nn` prints it.
pub fn product_of_pci_id(name: &str) -> Option<&'static str> {
    let digits = name.strip_prefix("0x").or(name.strip_prefix("8086:"))?;
    let id = format!("{:04x}", u16::from_str_radix(digits, 16).ok()?);
    PCI_IDS.iter().find(|row| row.1.split(' ').any(|own| own == id)).map(|row| row.0)
}
