#!/usr/bin/env bash
# Freeze what the `metaid` on PATH writes from a release's sample data. See README.md.
set -euo pipefail
samples=$(realpath "${1:?Give the folder sample_data of the release}")
version=$(metaid --version | awk '{print $NF}')
archive=$(realpath "$(dirname "$0")")/$version/files.tar.xz
[[ ! -e $archive ]] || { echo "$archive exists, and a release is frozen only once." >&2; exit 1; }

# Stage files record their inputs' paths, so the folder has a neutral name and is gone afterwards.
work=/tmp/metaid-$version
mkdir "$work"
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir inputs tables
cp "$samples"/{queries.mgf,library.msp,candidates.tsv,truth.tsv,study_quant.csv,study_samples.csv} inputs/

metaid parse inputs/library.msp -o library.h5
metaid fragtree library.h5 --reference -o reference_trees.h5
metaid kernel reference_trees.h5 -o reference_kernels.h5
metaid fingerprint library.h5 -o fingerprints.h5
printf 'smiles,name\nC[Hg]Cl,methylmercury chloride\n' > inputs/refused.csv
metaid fingerprint inputs/candidates.tsv inputs/refused.csv -o database.h5
metaid train reference_kernels.h5 fingerprints.h5 --decoys database.h5 -o model.h5

metaid identify inputs/queries.mgf --model model.h5 --db database.h5 -o results
metaid kernel results/trees.h5 --model model.h5 -o kernels.h5
for shard in 1 2; do
  metaid rank results/predictions.h5 --db database.h5 --shard $shard/2 -o ranks_$shard.h5
done
# The default score of so small a model leaves out the SVMs. These two pin each learned part alone.
for score in bayes fragments; do
  metaid rank results/predictions.h5 --db database.h5 --score $score -o $score.h5
  metaid export $score.h5 -o $score.tsv
  rm $score.h5
done
metaid stats opls inputs/study_quant.csv -m inputs/study_samples.csv -y diet \
  --qc type=QC --blank type=blank --batch batch --order order -o markers

tables() {
  for table in "${@:2}"; do metaid export "$1" --table "$table" -o "tables/$(basename "$1" .h5).$table.tsv"; done
}
tables library.h5 features
tables reference_trees.h5 formulas features
tables fingerprints.h5 bits structures
tables database.h5 structures refused
tables model.h5 bits structures classes
tables results/spectra.h5 features
tables results/trees.h5 formulas features
tables results/predictions.h5 substructures classes formulas features
tables results/ranks.h5 candidates features formulas substructures classes edges

mkdir -p "$(dirname "$archive")"
tar --sort=name --owner=0 --group=0 --numeric-owner -cf - -- * | xz -9e > "$archive"
