"""Made-up certificates, bundles and logs, for the demo, the benchmarks and the tests."""
