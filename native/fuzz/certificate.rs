#![no_main]

use _native::bundle::certificate::Certificate;

libfuzzer_sys::fuzz_target!(|der: &[u8]| {
    if let Ok(certificate) = Certificate::read(der) {
        let (names, _) = certificate.names();
        assert!(names.is_sorted_by(|a, b| a < b) && names.iter().all(|name| !name.is_empty()));
    }
});
