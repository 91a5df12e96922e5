//! The limits of an Intel GPU that the user has lifted, by an option or a variable for `ocloc`.

use std::env;

/// With one of these in an option, or in the name of a variable that is not 0, all of fp64 is
/// emulated.
const FULL_EMULATION: [&str; 4] =
    ["-fp64-gen-emu", "DPEmulation", "OverrideDefaultFP64Settings", "NEO_FP64_EMULATION"];
const ARGUMENT_LIMIT: &str = "OverrideOCLMaxParamSize";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowances {
    pub emulates_fp64: bool,
    pub emulates_fp64_conversions: bool,
    pub argument_bytes: Option<u32>,
}

impl Allowances {
    /// The option that makes `ocloc` emulate conversions to and from fp64.
    pub const CONVERSION_EMULATION: &str = "-ze-fp64-gen-conv-emu";

    /// From `ocloc`'s options and this process's variables.
    pub fn new<'a>(options: impl IntoIterator<Item = &'a str>) -> Self {
        let variables = env::vars_os().filter(|(_, value)| value != "0" && !value.is_empty());
        let variables =
            variables.map(|(name, value)| format!("{}={}", name.display(), value.display()));
        Self::of_settings(variables.chain(options.into_iter().map(str::to_owned)))
    }

    fn of_settings(settings: impl Iterator<Item = String>) -> Self {
        let mut allowances = Self::default();
        for setting in settings {
            allowances.emulates_fp64 |= FULL_EMULATION.iter().any(|sign| setting.contains(sign));
            allowances.emulates_fp64_conversions |= setting.contains("-fp64-gen-conv-emu");
            if let Some((_, value)) = setting.split_once(ARGUMENT_LIMIT) {
                let mut words = value.split(|character: char| !character.is_ascii_alphanumeric());
                // A value that we cannot read may mean any limit.
                let limit = words.nth(1).and_then(|digits| digits.parse().ok()).unwrap_or(u32::MAX);
                allowances.argument_bytes = allowances.argument_bytes.max(Some(limit));
            }
        }
        allowances
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_and_variables_lift_only_what_they_name() {
        let of = |setting: &str| {
            let it = Allowances::of_settings([setting.to_owned()].into_iter());
            (it.emulates_fp64, it.emulates_fp64_conversions, it.argument_bytes)
        };
        assert_eq!(of("-g -ze-fp64-gen-emu"), (true, false, None));
        assert_eq!(of("IGC_EnableDPEmulation=1"), (true, false, None));
        assert_eq!(of("-ze-fp64-gen-conv-emu"), (false, true, None));
        assert_eq!(of("-igc_opts 'OverrideOCLMaxParamSize=4096'"), (false, false, Some(4096)));
        assert_eq!(of("IGC_OverrideOCLMaxParamSize=0x1000"), (false, false, Some(u32::MAX)));
        assert_eq!(of("-device dg2"), (false, false, None));
    }
}
