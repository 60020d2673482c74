"""A reference loads the file that it names, and that file gets its own helpers or none."""

import pytest

PLAN = "plan: <plan><function.P-f/></plan>\narguments: {input: abc}\n"
RATE = "def f(self): return rates.RATE"


def write_trees(folder, old, modern, imports="import rates", packages=False):
    for place, rate in ((old, "10"), (modern, "99")):
        folder.write(f"{place}/rates.py", f"RATE = '{rate}'")
        folder.plugin(RATE, f"{place}/price.py", imports)
        if packages:
            folder.write(f"{place}/__init__.py", "")
    return f'P: {{old: "{old}/price.py:P", modern: "{modern}/price.py:P"}}'


def assert_refused(result, *files):
    assert result.verdict == "error"
    assert all(file in result.problems[0] for file in files), result.problems


def test_each_sides_own_helper_is_used_where_nothing_hides_it(folder):
    result = folder.result(f"{PLAN}plugins: {{{write_trees(folder, 'legacy', 'shop')}}}")
    assert (result.old.result, result.modern.result) == ("10", "99")


@pytest.mark.parametrize("mail", ["legacy/mail.py:P", "legacy"])
def test_a_helper_from_another_plugins_folder_is_refused(folder, mail):
    price = write_trees(folder, "legacy", "shop")
    folder.plugin("def send(self): return 'sent'", "legacy/mail.py")
    result = folder.result(f"{PLAN}plugins: {{Mail: '{mail}', {price}}}")
    assert_refused(result, "shop/price.py", "legacy/rates.py", "shop/rates.py")


def test_the_old_sides_helper_in_the_cases_folder_is_refused(folder):
    result = folder.result(f"{PLAN}plugins: {{{write_trees(folder, '.', 'new')}}}")
    assert_refused(result, "new/price.py", "new/rates.py")


@pytest.mark.parametrize("packages", [True, False])
def test_the_old_sides_package_on_the_pythonpath_is_refused(folder, packages):
    folder.write("plandiff.toml", 'pythonpath = ["v1"]')
    price = write_trees(folder, "v1/shop", "v2/shop", "from shop import rates", packages)
    assert_refused(folder.result(f"{PLAN}plugins: {{{price}}}"), "v1/shop", "v2/shop")


def test_an_import_inside_a_function_is_refused_too(folder):
    price = write_trees(folder, ".", "new")
    folder.plugin("def f(self):\n    import rates\n    return rates.RATE", "new/price.py")
    assert_refused(folder.result(f"{PLAN}plugins: {{{price}}}"), "new/rates.py")


@pytest.mark.parametrize(("old", "modern"), [("legacy", "shop"), ("v1/shop", "v2/shop")])
def test_a_relative_import_is_the_way_out(folder, old, modern):
    folder.write("plandiff.toml", f'pythonpath = ["{old.partition("/")[0]}"]' * ("/" in old))
    price = write_trees(folder, old, modern, "from . import rates", packages="/" in old)
    result = folder.result(f"{PLAN}plugins: {{{price}}}")
    assert (result.old.result, result.modern.result) == ("10", "99")


def test_the_search_order_stands_where_both_sides_run_the_same_file(folder):
    write_trees(folder, ".", "plugins")
    result = folder.result(PLAN + "plugins: {P: 'plugins/price.py:P'}")
    assert (result.verdict, result.modern.result) == ("same", "10")


def test_the_modern_file_may_build_on_the_old_one_of_its_name(folder):
    folder.plugin("def f(self): return 'old'", "price.py")
    folder.write("new/price.py", "from price import P")
    result = folder.result(PLAN + "plugins: {P: {old: 'price.py:P', modern: 'new/price.py:P'}}")
    assert result.verdict == "same"


def test_a_namesake_that_nothing_beside_it_imports_is_no_matter(folder):
    write_trees(folder, "a", "b")
    folder.plugin("def g(self): return 'b'", "b/other.py")
    result = folder.result(PLAN + "plugins: {P: 'a/price.py:P', Q: 'b/other.py:P'}")
    assert (result.verdict, result.modern.result) == ("same", "10")


@pytest.mark.parametrize(
    ("place", "other"),
    [("", "stock/__init__.py"), ("deep/", "stock/__init__.py"), ("", "stock/inner.py")],
)
def test_a_file_and_a_folder_of_one_name_are_told_apart(folder, place, other):
    folder.plugin("def f(self): return 'file'", f"{place}stock.py")
    folder.plugin("def f(self): return 'folder'", place + other)
    plugins = f"plugins: {{P: {{old: '{place}stock.py:P', modern: '{place}{other}:P'}}}}"
    result = folder.result(PLAN + plugins)
    assert (result.old.result, result.modern.result) == ("file", "folder")


def test_a_package_may_have_the_name_of_a_standard_module(folder):
    folder.write("email/__init__.py", "")
    folder.write("email/rates.py", "RATE = 'mine'")
    folder.plugin(RATE, "email/price.py", "from . import rates")
    result = folder.result(PLAN + "plugins: {P: 'email/price.py:P'}")
    assert (result.verdict, result.modern.result) == ("same", "mine")


def test_a_linked_plugin_finds_what_is_beside_the_real_file(folder):
    write_trees(folder, "real", "unused")
    (folder.path / "link.py").symlink_to("real/price.py")
    result = folder.result(PLAN + "plugins: {P: 'link.py:P'}")
    assert (result.verdict, result.modern.result) == ("same", "10")


def test_a_file_with_a_hyphen_has_a_name_that_another_process_can_import(folder):
    folder.plugin("def f(self): return __name__", "my-plugin.py")
    assert folder.result(PLAN + "plugins: {P: 'my-plugin.py:P'}").modern.result == "my-plugin"
