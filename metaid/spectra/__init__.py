"""From scans to features: tidying and merging peaks, grouping scans, and inferring what files leave unstated.

`metaid.inputs.spectra` calls these steps in order.
"""
