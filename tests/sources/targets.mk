.PHONY: bench-sources bench-bucket test-kill
bench-sources: all
	$(PYTHON) -m sources.bench $(ARGS)

bench-bucket: all
	$(PYTHON) -m sources.bench_scans $(ARGS)

test-kill: all
	$(PYTHON) -m pytest -m long -s tests/e2e/test_cache.py -k kill
