# The wheel with the engine. WHEEL is the client alone, for other platforms.
ENGINE_WHEEL := $(DIST)/saiplan-$(CLIENT_VERSION)-py3-none-manylinux_2_34_x86_64.whl
# The oldest Python that the package supports, with nothing of the build's environment.
OLDEST_PYTHON := $(CLIENT_BUILD)/oldest-python
WHEELHOUSE := $(CLIENT_BUILD)/wheelhouse

.PHONY: wheel test-git-install bench-local
wheel: $(ENGINE_WHEEL)

$(WHEEL): export SAIPLAN_WHEEL_ENGINE := none

# After WHEEL, since both write the generated modules.
$(ENGINE_WHEEL): $(PROGRAMS) $(WHEEL) deploy/package.py $(wildcard client/python/saiplan_engine/*.py)
	SAIPLAN_WHEEL_ENGINE=$(BUILD) python -m pip wheel --quiet --no-deps --wheel-dir $(DIST) .

$(OLDEST_PYTHON)/installed: client/tests/oldest-python/environment.yml
	cd $(<D) && $(CURDIR)/cmake/install-environment.sh $(abspath $(@D))
	touch $@

# What the tests install beside the wheel, fetched now so that they need no network.
$(WHEELHOUSE)/fetched: $(OLDEST_PYTHON)/installed pyproject.toml | $(WHEEL)
	rm -rf $(@D)
	$(OLDEST_PYTHON)/bin/python -m pip download --quiet --dest $(@D) \
	  $(WHEEL) duckdb==1.5.1 polars==1.36.1
	rm $(@D)/saiplan-*.whl
	touch $@

test-clients test-clients-long: $(ENGINE_WHEEL) $(WHEELHOUSE)/fetched

# Installs the last commit from a git URL, which compiles the engine anew.
test-git-install: $(CLIENT_BUILD)/venv/installed $(OLDEST_PYTHON)/installed
	$(RUN_CLIENTS) -m pytest client/tests/install_from_git.py

bench: $(if $(ARGS),,bench-local)
bench-local: $(ENGINE_WHEEL) $(CLIENT_BUILD)/venv/installed
	$(RUN_CLIENTS) client/tests/benchmark_local.py --wheel $(ENGINE_WHEEL) $(LOCAL_ARGS)
