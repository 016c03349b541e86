# Environments and caches live in $(CACHE), outside the checkout. Root's is not under its home folder, because
# the tests run Postgres as an unprivileged user who must be able to reach it.
ifeq ($(shell id -u),0)
TIDEGATE_CACHE ?= /var/cache/tidegate
else
TIDEGATE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tidegate
endif
CACHE := $(abspath $(TIDEGATE_CACHE))

# An environment is named after its recipe, so checkouts of different versions share the cache safely.
digest = $(shell cat $(1) | sha256sum | cut -c1-10)
BUILD_ENV := $(CACHE)/build-$(call digest,environment.yml)
TEST_ENV := $(CACHE)/test-$(call digest,environment-test.yml $(sort $(wildcard tests/servers/*.*)))
UI_ENV := $(CACHE)/ui-$(call digest,ui/environment.yml)
PACKAGE_ENV := $(CACHE)/package-$(call digest,scripts/environment.yml)
SPARK_ENV := $(TEST_ENV)/spark-$(call digest,tests/spark.yml)
tap = $(TEST_ENV)/taps/$(1)-$(call digest,tests/taps/$(1).txt)/.ready
TEST_NEEDS := $(TEST_ENV)/.ready $(SPARK_ENV)/.ready $(foreach name,meltanolabs-tap-postgres tap-postgres chdb,$(call tap,$(name)))
CONDA := $(or $(shell command -v micromamba || command -v mamba || command -v conda),$(MAMBA_EXE),$(CONDA_EXE))

PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTHON := $(TEST_ENV)/bin/python
SOURCES = $(shell find src tests bench -name '*.cc' -o -name '*.h')
NPM := PATH="$(UI_ENV)/bin:$$PATH" npm --prefix ui --loglevel=error
PAGE := ui/dist/index.html

export PATH := $(BUILD_ENV)/bin:$(PATH)
export CCACHE_DIR := $(CACHE)/ccache
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: build install package demo test test-clone sanitize sanitize-threads fuzz lint format bench clean configure
.NOTPARALLEL:

build: configure
	@cmake --build build -j $(JOBS) --target tidegate

install: build $(PACKAGE_ENV)/.ready
	@$(PACKAGE_ENV)/bin/python scripts/package.py install build/bin/tidegate $(BUILD_ENV) '$(DESTDIR)$(PREFIX)'

package: build $(PACKAGE_ENV)/.ready
	@$(PACKAGE_ENV)/bin/python scripts/package.py pack build/bin/tidegate $(BUILD_ENV) build

demo: build
	@examples/shop/demo.sh build/bin/tidegate build/demo

# $(call run_tests,build folder). PYTEST_ARGS narrows the end-to-end tests, as in PYTEST_ARGS='-k cursor'.
define run_tests
	cmake --build $(1) -j $(JOBS)
	$(1)/bin/unit_tests --gtest_brief=1
	TIDEGATE_BUILD=$(1) $(PYTHON) -m pytest -q -n $(JOBS) --dist loadgroup $(PYTEST_ARGS)
endef

test: package $(TEST_NEEDS)
	$(call run_tests,build)

test-clone: package
	TIDEGATE_CACHE=$(CACHE) tests/from_clone.sh

MEMORY_SANITIZERS := address,undefined

# Arrow's own allocator would hide its buffers from the sanitizers.
sanitize sanitize-threads: export ARROW_DEFAULT_MEMORY_POOL := system
sanitize: $(BUILD_ENV)/.ready $(PAGE) package $(TEST_NEEDS)
	$(call configure,build/sanitize,-DTIDEGATE_SANITIZE=$(MEMORY_SANITIZERS))
	$(call run_tests,build/sanitize)

sanitize-threads: $(BUILD_ENV)/.ready $(PAGE) package $(TEST_NEEDS)
	$(call configure,build/sanitize-threads,-DTIDEGATE_SANITIZE=thread)
	$(call run_tests,build/sanitize-threads)

# Each target keeps the inputs that it has found in build/fuzz/corpus, and one that breaks it in build/fuzz.
FUZZ_SECONDS ?= 60
CLANG_FLAGS = --target=$(shell $(BUILD_ENV)/bin/g++ -dumpmachine) --sysroot=$(shell $(BUILD_ENV)/bin/g++ -print-sysroot) \
  --gcc-toolchain=$(BUILD_ENV) -isystem $(BUILD_ENV)/include -L$(BUILD_ENV)/lib -Wl,-rpath,$(BUILD_ENV)/lib -Qunused-arguments
WITH_CLANG = -DCMAKE_CXX_COMPILER=$(BUILD_ENV)/bin/clang++-22 -DCMAKE_CXX_FLAGS='$(CLANG_FLAGS)'
fuzz: export ARROW_DEFAULT_MEMORY_POOL := system
fuzz: $(BUILD_ENV)/.ready
	$(call configure,build/fuzz,-DTIDEGATE_SANITIZE=$(MEMORY_SANITIZERS) -DTIDEGATE_FUZZ=ON $(WITH_CLANG))
	cmake --build build/fuzz -j $(JOBS) --target fuzzers
	cd build/fuzz && for target in $$(ls bin); do \
	  mkdir -p corpus/$$target && bin/$$target -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 corpus/$$target || exit 1; \
	done

lint: configure $(TEST_ENV)/.ready
	@clang-format --dry-run --Werror $(SOURCES)
	$(PYTHON) scripts/check_layers.py src
	$(PYTHON) scripts/check_names.py src
	$(TEST_ENV)/bin/ruff check --no-cache .
	$(TEST_ENV)/bin/ruff format --no-cache --check .
	$(TEST_ENV)/bin/mypy --cache-dir $(CACHE)/mypy
	$(NPM) run --silent lint
	$(PYTHON) scripts/tidy.py --build build --cache $(CACHE)/tidy --jobs $(JOBS)

format: $(BUILD_ENV)/.ready $(TEST_ENV)/.ready ui/node_modules/.ready
	@clang-format -i $(SOURCES)
	$(NPM) run --silent format
	$(TEST_ENV)/bin/ruff check --no-cache --select I --fix .
	$(TEST_ENV)/bin/ruff format --no-cache .

bench: build $(TEST_ENV)/.ready $(SPARK_ENV)/.ready $(call tap,dataspoc-pipe) $(call tap,dlt) $(call tap,peers)
	cmake --build build -j $(JOBS) --target copy_floor mysql_floor many_tasks
	PYTHONPATH=tests $(PYTHON) bench/run.py --build build $(BENCH_ARGS)

clean:
	rm -rf build ui/dist ui/node_modules

# $(call configure,build folder,options). Starts afresh when the folder was made with another environment.
define configure
	@grep -qs '^CMAKE_PREFIX_PATH.*=$(BUILD_ENV)$$' $(1)/CMakeCache.txt && test -f $(1)/build.ninja || \
	  cmake --fresh --log-level=WARNING -B $(1) -G Ninja -DCMAKE_PREFIX_PATH=$(BUILD_ENV) \
	    -DCMAKE_C_COMPILER=$(BUILD_ENV)/bin/gcc -DCMAKE_CXX_COMPILER=$(BUILD_ENV)/bin/g++ \
	    -DCMAKE_CXX_COMPILER_LAUNCHER=$(BUILD_ENV)/bin/ccache $(2)
endef

configure: $(BUILD_ENV)/.ready $(PAGE)
	$(call configure,build)

# The folders are listed too, so that a file that is removed counts as a change.
$(PAGE): ui/node_modules/.ready src/server/openapi.yaml $(wildcard ui/*.*) $(shell find ui/src ui/public ! -name schema.d.ts)
	@$(NPM) run --silent build

ui/node_modules/.ready: ui/package-lock.json $(UI_ENV)/.ready
	@$(NPM) ci
	@touch $@

# $(call create_environment,recipe). A folder without its .ready file is what an interrupted attempt left.
define create_environment
	$(if $(CONDA),,$(error micromamba, mamba or conda is needed to install the compiler and libraries; none is on PATH))
	@echo "Creating $(@D) from $(1)"
	@rm -rf $(@D) && mkdir -p $(CACHE)
	@umask 022 && $(CONDA) env create --quiet --yes --prefix $(@D) --file $(1)
endef

$(BUILD_ENV)/.ready:
	$(call create_environment,environment.yml)
	@touch $@

$(UI_ENV)/.ready:
	$(call create_environment,ui/environment.yml)
	@touch $@

$(PACKAGE_ENV)/.ready:
	$(call create_environment,scripts/environment.yml)
	@touch $@

# The environment's Java has its own list of certificate authorities. Maven uses the system's, if there is one.
JAVA_TRUST = $(firstword $(wildcard /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts))
WITH_TEST_ENV = umask 022 && PATH="$(TEST_ENV)/bin:$$PATH" JAVA_HOME=$(TEST_ENV)/lib/jvm
MAVEN = $(WITH_TEST_ENV) MAVEN_OPTS="$(JAVA_TRUST:%=-Djavax.net.ssl.trustStore=%) $$MAVEN_OPTS" \
  mvn --quiet --batch-mode --file tests/servers/pom.xml -Dmaven.repo.local=$(CACHE)/maven
SERVERS := $(TEST_ENV)/servers

$(TEST_ENV)/.ready:
	$(call create_environment,environment-test.yml)
	@$(WITH_TEST_ENV) python -m pip install --quiet --no-deps --root-user-action=ignore -r tests/servers/requirements.txt
	@install -D -m 644 tests/servers/package.json $(SERVERS)/package.json
	@$(WITH_TEST_ENV) npm install --prefix $(SERVERS) --loglevel=error --ignore-scripts --no-package-lock \
	  --no-audit --no-fund --no-update-notifier
	@$(MAVEN) dependency:copy-dependencies -DoutputDirectory=$(SERVERS)/jars
	@$(WITH_TEST_ENV) javac -proc:none -cp '$(SERVERS)/jars/*' -d $(SERVERS) tests/servers/RestCatalog.java
	@umask 022 && tests/servers/debian.sh $(SERVERS)/mariadb mariadbd mariadb-server-core mariadb-client-core
	@umask 022 && tests/servers/debian.sh $(SERVERS)/chromium chromium chromium-headless-shell fonts-inter fonts-dejavu-core
	@touch $@

$(SPARK_ENV)/.ready: | $(TEST_ENV)/.ready
	$(call create_environment,tests/spark.yml)
	@$(MAVEN) dependency:copy -Dartifact=$$(sed -n 's/^# jar: //p' tests/spark.yml) -DoutputDirectory=$(@D)/jars
	@touch $@

# Each file in tests/taps gets a virtual environment of its own, because their dependencies conflict.
TAP_RECIPE = tests/taps/$(shell echo $* | sed 's/-[^-]*$$//').txt
$(call tap,tap-postgres): TAP_OPTIONS := --no-deps

$(TEST_ENV)/taps/%/.ready: | $(TEST_ENV)/.ready
	@echo "Creating $(@D) from $(TAP_RECIPE)"
	@umask 022 && $(PYTHON) -m venv --clear $(@D)
	@umask 022 && $(@D)/bin/python -m pip install --quiet --disable-pip-version-check $(TAP_OPTIONS) -r $(TAP_RECIPE)
	@touch $@
