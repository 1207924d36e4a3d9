from cytotempo.cli.steps import dataset_name


def test_the_cells_of_a_result_folder_are_named_after_it(tmp_path):
    assert dataset_name(tmp_path / "cells.h5ad") == "cells"
    (tmp_path / "run.json").touch()
    assert dataset_name(tmp_path / "cells.h5ad") == tmp_path.name
    assert dataset_name(tmp_path / "blood.loom.gz") == "blood"
