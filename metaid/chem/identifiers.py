"""Public compound databases whose ids can be recognised by their pattern, and links to their pages."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Database:
    """A public compound database."""

    name: str
    prefix: str  # as at identifiers.org
    pattern: str  # its group is the accession
    home: str
    page: str  # after `home`, with {} for the accession

    def url(self, accession: str) -> str:
        """The address of a compound's page."""
        return self.home + self.page.format(accession)


DATABASES = (
    Database("ChEBI", "CHEBI", r"CHEBI:(\d+)", "https://www.ebi.ac.uk/chebi/", "searchId.do?chebiId=CHEBI:{}"),
    Database("PubChem", "pubchem.compound", r"CID[: ]?(\d+)", "https://pubchem.ncbi.nlm.nih.gov/", "compound/{}"),
    Database("LIPID MAPS", "lipidmaps", r"(LM[A-Z]{2}\w{8,10})", "https://www.lipidmaps.org/", "databases/lmsd/{}"),
    Database("HMDB", "hmdb", r"(HMDB\d+)", "https://hmdb.ca/", "metabolites/{}"),
    Database("COCONUT", "coconut", r"(CNP\d+(?:\.\d+)?)", "https://coconut.naturalproducts.net/", "compounds/{}"),
    Database("ChEMBL", "chembl.compound", r"(CHEMBL\d+)", "https://www.ebi.ac.uk/chembl/", "compound_report_card/{}"),
    Database("DrugBank", "drugbank", r"(DB\d{5})", "https://go.drugbank.com/", "drugs/{}"),
    Database("CompTox", "comptox", r"(DTXSID\d+)", "https://comptox.epa.gov/dashboard/", "chemical/details/{}"),
)
_ANY = re.compile("|".join(database.pattern for database in DATABASES), re.ASCII)


def recognise(identifier: str) -> tuple[Database, str] | None:
    """The database of an id and the accession in it, or None. A bare number could be any database's, so gives None."""
    match = _ANY.fullmatch(identifier)
    return (DATABASES[match.lastindex - 1], match[match.lastindex]) if match and match.lastindex else None


def url_of(identifier: str) -> str:
    """The address of the page for an id, or empty if its database is not recognised."""
    if found := recognise(identifier):
        database, accession = found
        return database.url(accession)
    return ""
