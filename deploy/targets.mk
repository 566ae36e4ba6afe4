.PHONY: package tarball lint-deploy
package: tarball wheel clients

# What packs the programs depends on this, and so is made again only when they change.
PROGRAMS := $(BUILD)/programs.built
$(PROGRAMS): all
	@[ -e $@ ] && [ -z "$$(find $(BUILD) -maxdepth 1 -name 'saiplan*' -newer $@)" ] || touch $@

tarball: all
	python deploy/package.py --build $(BUILD)

lint-deploy: env
	deploy/lint.sh $(BUILD)/deploy-linters
