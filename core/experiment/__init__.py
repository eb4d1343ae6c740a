"""The grassland study: networks compared across strata and across sensors."""
