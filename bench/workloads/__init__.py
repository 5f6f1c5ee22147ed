"""Each file here registers its workloads with `bench.harness.workload`."""
