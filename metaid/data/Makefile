# Rebuilds the bundled database and model from the sources in CREDITS.md:
#
#   make -C metaid/data DATA=/path/to/data
#
# DATA holds structures/open/, library/open/ and evidence/. Nothing under a non-commercial licence may be in them.
DATA ?= $(METAID_REFERENCE_DATA)
WORK ?= ../../build/bundle

STRUCTURES := $(sort $(wildcard $(DATA)/structures/open/*))
LIBRARY := $(sort $(wildcard $(DATA)/library/open/*))

model.h5: structures.h5 $(LIBRARY)
	metaid parse $(LIBRARY) -o $(WORK)/library.h5
	metaid fragtree $(WORK)/library.h5 --reference -o $(WORK)/trees.h5
	metaid kernel $(WORK)/trees.h5 -o $(WORK)/kernels.h5
	metaid fingerprint $(WORK)/library.h5 -o $(WORK)/fingerprints.h5
	metaid train $(WORK)/kernels.h5 $(WORK)/fingerprints.h5 --ccs $(DATA)/evidence/ccs.tsv.gz -o $@ --force

# The classifier of junk for models of format 1.
support.h5:
	cd ../.. && METAID_REFERENCE_DATA=$(DATA) python -m tests.benchmarks.bundle_support $(abspath $(WORK))

structures.h5: $(STRUCTURES)
	metaid fingerprint $(STRUCTURES) --compact -o $@

# Each command knows whether its output is up to date.
.PHONY: support.h5 model.h5 structures.h5
