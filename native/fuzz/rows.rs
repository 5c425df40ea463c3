#![no_main]

use _native::bundle::reading::{CERTIFICATE_WIDTH, Chains, LINK_WIDTH, Limits, Reading, Records};
use _native::run::Batch;

const LIMITS: Limits = Limits {
    rows: 50,
    text: 1 << 20,
    text_per_row: 0,
    rejected: 20,
    warnings: 20,
    chain: 4,
    names: 20,
};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let mut records = Records {
        certificates: &mut Batch::new(CERTIFICATE_WIDTH),
        issuers: &mut Batch::new(CERTIFICATE_WIDTH),
        links: &mut Batch::new(LINK_WIDTH),
        chains: &mut Chains::default(),
    };
    let mut reading = Reading::new(text, text.len().is_multiple_of(2), 1_800_000_000, LIMITS);
    if reading.step(&mut records, 1 << 24) == Ok(false) {
        let ranges = reading.tally.covered();
        assert!(ranges.is_sorted_by(|a, b| a.1 + 1 < b.0));
        let (counts, findings) = (reading.tally.counts, reading.tally.findings.len() as u64);
        assert_eq!(counts.rows, counts.ingested + counts.expired + counts.rejected);
        assert_eq!(findings, counts.rejected + counts.warnings);
    }
});
