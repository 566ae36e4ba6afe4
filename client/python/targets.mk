.PHONY: wheel
wheel: $(WHEEL)
$(WHEEL): export SAIPLAN_WHEEL_ENGINE := none
