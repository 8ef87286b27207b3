"""The climate models of CMIP5 and CMIP6 that ran scenarios, by their published names."""

from __future__ import annotations

import re

from ..tables.coordinates import name_key

_NAMES = """
ACCESS1-0 ACCESS1-3 ACCESS-CM2 ACCESS-ESM1-5 AWI-CM-1-1-MR BCC-CSM1-1 BCC-CSM1-1-m BCC-CSM2-MR BNU-ESM CAMS-CSM1-0
CanESM2 CanESM5 CanESM5-1 CanESM5-CanOE CAS-ESM2-0 CCSM4 CESM1-BGC CESM1-CAM5 CESM1-WACCM CESM2 CESM2-WACCM CIESM
CMCC-CM CMCC-CMS CMCC-CM2-SR5 CMCC-ESM2 CNRM-CM5 CNRM-CM6-1 CNRM-CM6-1-HR CNRM-ESM2-1 CSIRO-Mk3-6-0 E3SM-1-0 E3SM-1-1
EC-Earth EC-Earth3 EC-Earth3-CC EC-Earth3-Veg EC-Earth3-Veg-LR FGOALS-f3-L FGOALS-g2 FGOALS-g3 FIO-ESM FIO-ESM-2-0
GFDL-CM3 GFDL-CM4 GFDL-ESM2G GFDL-ESM2M GFDL-ESM4 GISS-E2-H GISS-E2-R GISS-E2-1-G GISS-E2-1-H HadGEM2-AO HadGEM2-CC
HadGEM2-ES HadGEM3-GC31-LL HadGEM3-GC31-MM IITM-ESM INM-CM4 INM-CM4-8 INM-CM5-0 IPSL-CM5A-LR IPSL-CM5A-MR IPSL-CM5B-LR
IPSL-CM6A-LR KACE-1-0-G KIOST-ESM MCM-UA-1-0 MIROC5 MIROC6 MIROC-ES2L MIROC-ESM MIROC-ESM-CHEM MPI-ESM-LR MPI-ESM-MR
MPI-ESM1-2-HR MPI-ESM1-2-LR MRI-CGCM3 MRI-ESM2-0 NESM3 NorESM1-M NorESM1-ME NorESM2-LM NorESM2-MM TaiESM1 UKESM1-0-LL
"""
_KEYS = [name_key(name) for name in _NAMES.split()]
_NUMBERED = re.compile(r"(model|gcm)(\d+|[a-z])|[a-e]")


def is_climate_model(name: str) -> bool:
    """Return whether a name is that of a published climate model, or the start of one such as UKESM."""
    return len(key := name_key(name)) > 2 and any(each.startswith(key) for each in _KEYS)


def climate_model_in(name: str) -> str:
    """Return the longest run of a name's words that is a published model, or else a name such as model2, or ""."""
    words = re.findall(r"[^\W_]+", name.lower())
    runs = ("".join(words[start:end]) for end in range(len(words) + 1) for start in range(end))
    numbered = name_key(name) if _NUMBERED.fullmatch(name_key(name)) else ""
    return max(filter(is_climate_model, runs), key=len, default=numbered)
