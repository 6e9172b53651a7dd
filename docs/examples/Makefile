# Both of metaid's workflows. For example:
#
#   make model.h5 LIBRARY="MassBank-data ours.msp"
#   make candidates.tsv SPECTRA=study.mgf MODEL=model.h5 DB="default coconut.csv"
LIBRARY ?= library.msp
SPECTRA ?= spectra.mgf
MODEL ?= default
DB ?= default

files = $(filter-out default,$(1))

# Prediction
candidates.tsv: ranks.h5
	metaid export $< -o $@

ranks.h5: predictions.h5 $(call files,$(DB))
	metaid rank $< $(addprefix --db ,$(DB)) -o $@

predictions.h5: kernels.h5
	metaid predict $< -o $@

kernels.h5: trees.h5
	metaid kernel $< --model $(MODEL) -o $@

trees.h5: spectra.h5 $(call files,$(MODEL))
	metaid fragtree $< --model $(MODEL) -o $@

spectra.h5: $(SPECTRA)
	metaid parse $^ -o $@

# Training
model.h5: library_kernels.h5 fingerprints.h5
	metaid train $^ -o $@

library_kernels.h5: library_trees.h5
	metaid kernel $< -o $@

library_trees.h5: library.h5
	metaid fragtree $< --reference -o $@

fingerprints.h5: library.h5
	metaid fingerprint $< -o $@

library.h5: $(LIBRARY)
	metaid parse $^ -o $@
