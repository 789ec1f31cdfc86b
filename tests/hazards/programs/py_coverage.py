"""coverage.py reports the same files, lines and branches."""

# hazard-needs: coverage
import coverage

measurement = coverage.Coverage(data_file=None, branch=True, cover_pylib=True, config_file=False)
with measurement.collect():
    import colorsys

    colours = [colorsys.hsv_to_rgb(i / 3000, 1, 1) for i in range(3000)]
data = measurement.get_data()
print(sorted(data.measured_files()), sorted(data.arcs(colorsys.__file__)))
