use fatlink_device_config::DeviceConfig;

#[test]
fn aliases_name_their_target() {
    assert_eq!(DeviceConfig::builtin().get("intel_gpu_tgl").unwrap().name, "intel_gpu_tgllp");
}
