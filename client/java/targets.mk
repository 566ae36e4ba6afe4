# The Java, Spark, Flink and Python clients.
CLIENT_VERSION := 0.1.0
DIST := build/dist
CLIENT_BUILD := build/clients
SPARK_3.5 := 3.5.10
SPARK_4 := 4.1.4
FLINK_1.20 := 1.20.3
FLINK_2 := 2.2.1
SPARK_CONNECTOR := com.datastax.spark:spark-cassandra-connector-assembly_2.12:3.5.1
JAVA_FORMATTER := com.google.googlejavaformat:google-java-format:1.25.2:jar:all-deps

# A JDK from conda-forge knows no local certificate authority.
SYSTEM_TRUST := $(wildcard /etc/ssl/certs/java/cacerts)
MAVEN := MAVEN_OPTS="-XX:TieredStopAtLevel=1 $(SYSTEM_TRUST:%=-Djavax.net.ssl.trustStore=%) $$MAVEN_OPTS" mvn -B -q
CLIENT_PROTOS := $(wildcard proto/saiplan/v1/*.proto) proto/saiplan/wire/v1/flight.proto
JAVA_SOURCES := $(shell find client/java/src client/spark/src client/flink/src -type f) \
	$(wildcard client/pom.xml client/*/pom.xml)
CLIENT_JAR := $(DIST)/saiplan-client-$(CLIENT_VERSION).jar
JAVA_CLASSES := $(CLIENT_BUILD)/java-built
JAR_ENGINE := $(CLIENT_BUILD)/jar-engine.zip
WHEEL := $(DIST)/saiplan-$(CLIENT_VERSION)-py3-none-any.whl
CLIENT_PYTHON := $(CLIENT_BUILD)/venv/bin/python
RUN_CLIENTS := PYTHONPATH=$(CURDIR)/tests:$(CURDIR)/client/tests \
	SAIPLAN_BINARY=$${SAIPLAN_BINARY:-$(CURDIR)/$(BUILD)/saiplan} $(CLIENT_PYTHON)
# With SAIPLAN_BINARY set, the tests use that server. The jars carry the engine that is built here.
CLIENT_TEST_NEEDS := all clients $(CLIENT_BUILD)/venv/installed \
	$(CLIENT_BUILD)/spark-$(SPARK_3.5) $(CLIENT_BUILD)/flink-$(FLINK_2)
FORMAT_JAVA := java -XX:TieredStopAtLevel=1 -jar $(CLIENT_BUILD)/formatter/*.jar
JAVA_FILES = $(shell find client tests -name '*.java' -not -path '*/target/*')

.PHONY: clients lint-java format-java lint-python-client test-clients test-clients-long bench-clients
clients: $(CLIENT_JAR) $(WHEEL)

$(JAVA_CLASSES): $(JAVA_SOURCES) $(CLIENT_PROTOS) | $(STAMP)
	$(MAVEN) -f client/pom.xml package
	mkdir -p $(@D) && touch $@

$(JAR_ENGINE): $(PROGRAMS) client/java/pack.py deploy/package.py
	rm -rf $(@:.zip=) && mkdir -p $(@D)
	python deploy/package.py --build $(BUILD) --into $(@:.zip=) --without-sql
	python client/java/pack.py zip $(@:.zip=) $@
	rm -rf $(@:.zip=)

$(CLIENT_JAR): $(JAVA_CLASSES) $(JAR_ENGINE)
	mkdir -p $(DIST)
	for line in spark-3.5 spark-4 flink-1.20 flink-2; do \
	  python client/java/pack.py jar $(JAR_ENGINE) \
	    client/$${line%-*}/target/saiplan-$${line%-*}-$(CLIENT_VERSION)-all.jar \
	    $(DIST)/saiplan-$$line-$(CLIENT_VERSION).jar || exit; done
	python client/java/pack.py jar $(JAR_ENGINE) \
	  client/java/target/saiplan-client-$(CLIENT_VERSION)-all.jar $@

$(WHEEL): pyproject.toml $(wildcard client/python/*.py client/python/saiplan/*.py) $(CLIENT_PROTOS) | $(STAMP)
	python -m pip wheel --quiet --no-deps --wheel-dir $(DIST) .

lint: lint-java lint-python-client
format: format-java

# The compiler's own lint fails the build of the jars.
lint-java: $(JAVA_CLASSES) $(CLIENT_BUILD)/formatter
	@echo google-java-format
	@$(FORMAT_JAVA) --dry-run --set-exit-if-changed $(JAVA_FILES)

format-java: $(CLIENT_BUILD)/formatter
	@$(FORMAT_JAVA) --replace $(JAVA_FILES)

lint-python-client: $(CLIENT_BUILD)/venv/installed
	mypy --python-executable $(CLIENT_PYTHON) --config-file client/python/mypy.ini

$(CLIENT_BUILD)/venv/installed: $(WHEEL) client/tests/requirements.txt
	python -m venv --system-site-packages $(@D)
	$(CLIENT_PYTHON) -m pip install --quiet --requirement client/tests/requirements.txt
	$(CLIENT_PYTHON) -m pip install --quiet --force-reinstall --no-deps $(WHEEL)
	touch $@

# A stock Spark, as its makers publish it on PyPI.
$(CLIENT_BUILD)/spark-%: | $(STAMP)
	rm -rf $@.part
	python -m pip download --quiet --no-cache-dir --no-deps --dest $@.part pyspark==$*
	tar -xzf $@.part/*.tar.gz -C $@.part --strip-components=1 && rm $@.part/*.tar.gz
	mv $@.part $@

$(CLIENT_BUILD)/flink-%: | $(STAMP)
	$(MAVEN) -f client/tests/flink/pom.xml dependency:copy-dependencies -Dflink.version=$* \
	  -DoutputDirectory=$(CURDIR)/$@.part
	mv $@.part $@

$(CLIENT_BUILD)/connector: ARTIFACT := $(SPARK_CONNECTOR)
$(CLIENT_BUILD)/formatter: ARTIFACT := $(JAVA_FORMATTER)
$(CLIENT_BUILD)/connector $(CLIENT_BUILD)/formatter: | $(STAMP)
	$(MAVEN) -f client/pom.xml --non-recursive dependency:copy -Dartifact=$(ARTIFACT) \
	  -DoutputDirectory=$(CURDIR)/$@

# Picks tests as in: make test-clients CLIENT_TESTS="-k flink"
test: test-clients
test-clients: $(CLIENT_TEST_NEEDS)
	$(RUN_CLIENTS) -m pytest client/tests --spark $(SPARK_3.5) --flink $(FLINK_2) $(CLIENT_TESTS)

# The long tests, and then all tests on the other line of each engine.
test-long: $(if $(TESTS),,test-clients-long)
test-clients-long: $(CLIENT_TEST_NEEDS) $(CLIENT_BUILD)/connector \
	$(CLIENT_BUILD)/spark-$(SPARK_4) $(CLIENT_BUILD)/flink-$(FLINK_1.20)
	$(RUN_CLIENTS) -m pytest client/tests -m long --spark $(SPARK_3.5) --flink $(FLINK_2) $(CLIENT_TESTS)
	$(RUN_CLIENTS) -m pytest client/tests -m '' -k 'spark or flink' \
	  --spark $(SPARK_4) --flink $(FLINK_1.20) $(CLIENT_TESTS)

# Takes options as in: make bench-clients CLIENT_ARGS="--measures full"
bench: $(if $(ARGS),,bench-clients)
bench-clients: $(CLIENT_TEST_NEEDS) $(CLIENT_BUILD)/connector
	$(RUN_CLIENTS) client/tests/benchmark.py --spark $(SPARK_3.5) --flink $(FLINK_2) $(CLIENT_ARGS)
	$(if $(CLIENT_ARGS),,$(RUN_CLIENTS) client/tests/benchmark.py --spark $(SPARK_3.5) \
	  --flink $(FLINK_2) --measures workers --output build/bench/workers.json)
