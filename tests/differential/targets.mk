# 500 filters on each of 300 tables. A failure prints the ARGS that replay it.
.PHONY: differential
differential: all
	$(PYTHON) -m differential $(ARGS)

# Breaks each soundness rule in turn, and expects that test to fail.
.PHONY: variants
variants: all
	SAIPLAN_ENV="$(SAIPLAN_ENV)" $(PYTHON) -m differential.variants $(ARGS)
