.PHONY: bench-sources test-kill
# Takes options as in: make bench-sources ARGS="--stores s3 --only 'one key' --runs 1"
ENGINE_NEEDS = clients $(CLIENT_BUILD)/spark-$(SPARK_3.5) $(CLIENT_BUILD)/flink-$(FLINK_2)
bench-sources: all
	$(MAKE) $(CLIENT_BUILD)/venv/installed $(if $(findstring --engines,$(ARGS)),$(ENGINE_NEEDS))
	$(PYTHON) -m sources.bench $(ARGS)

test-kill: all
	$(PYTHON) -m pytest -m long -s tests/e2e/test_cache.py -k kill
