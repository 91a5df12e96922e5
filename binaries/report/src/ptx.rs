//! Which NVIDIA driver compiles which PTX.

/// Each version of PTX, with the first CUDA release and the first Linux driver that compile it.
const PTX_DRIVERS: [((u16, u16), &str, u32); 24] = [
    ((6, 3), "10.0", 410),
    ((6, 4), "10.1", 418),
    ((6, 5), "10.2", 440),
    ((7, 0), "11.0", 450),
    ((7, 1), "11.1", 455),
    ((7, 2), "11.2", 460),
    ((7, 3), "11.3", 465),
    ((7, 4), "11.4", 470),
    ((7, 5), "11.5", 495),
    ((7, 6), "11.6", 510),
    ((7, 7), "11.7", 515),
    ((7, 8), "11.8", 520),
    ((8, 0), "12.0", 525),
    ((8, 1), "12.1", 530),
    ((8, 2), "12.2", 535),
    ((8, 3), "12.3", 545),
    ((8, 4), "12.4", 550),
    ((8, 5), "12.5", 555),
    ((8, 6), "12.7", 565),
    ((8, 7), "12.8", 570),
    ((8, 8), "12.9", 575),
    ((9, 0), "13.0", 580),
    ((9, 1), "13.1", 590),
    ((9, 2), "13.2", 595),
];

/// Such as "PTX 8.7 needs driver 570 (CUDA 12.8) or later".
pub fn driver_for_ptx(version: (u16, u16)) -> String {
    let (major, minor) = version;
    let driver = match PTX_DRIVERS.iter().find(|(known, ..)| *known >= version) {
        Some((_, release, driver)) => format!("driver {driver} (CUDA {release})"),
        None if major == 9 => format!("a driver for CUDA 13.{minor}"),
        None => "a driver as new as its compiler".to_owned(),
    };
    format!("PTX {major}.{minor} needs {driver} or later")
}
