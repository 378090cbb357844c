"""Statements about shared memory: writes through views and loans, and operands that change."""


class Aliasing:
    """The part of an `Author` that writes them. Each takes a variable with at least one element."""

    def alias(self):
        name, array = self.variable()
        if array.ndim and array.size:
            kinds = [self.through_view] * 4 + [self.through_flat, self.through_window]
            self.pick([*kinds, self.through_loan, self.changing_operand])(name, array)
            # Whatever happened shows in the array that it happened to.
            self.define(f"xp.copy({name})" if self.one_in(2) else f"{name}[...]")

    def views(self, name, array):
        axis, side = self.axis(array), min(array.shape[-2:])
        halves = tuple((extent + 1) // 2 for extent in array.shape)
        forms = [
            f"xp.rollaxis({name}, {axis}, {self.choose(array.ndim + 1)})",
            f"xp.swapaxes({name}, {axis}, 0)",
            f"tricks.as_strided({name}, {halves}, [2 * step for step in {name}.strides])",
            f"xp.einsum('...ii->...i', {name}[..., :{side}, :{side}])",
            f"xp.asfortranarray({name})",
            f"xp.ravel({name}, '{self.pick('CFKA')}')",
            f"xp.reshape({name}, (-1, {array.shape[-1]}), order='F')",
            f"{name}.{self.pick(['real', 'imag'])}",
        ]
        if array.dtype.kind in "iu":
            forms += [f"{name}.view('{self.pick('iu')}{self.pick('1248')}')"] * 2
        if array.dtype.kind == "c":
            forms += [f"{name}.view('f{array.itemsize // 2}')", f"{name}.imag"]
        return forms

    def through_view(self, name, array):
        if self.define(self.pick(self.views(name, array))):
            self.attempt(self.assignment(self.variables[-1]))

    def through_flat(self, name, array):
        keys = [self.span(array.size), self.choose(array.size), f"positions(1, 3, {array.size})"]
        self.attempt(f"{name}.flat[{self.pick(keys)}] = {self.choose(3)}")

    def through_window(self, name, array):
        """Windows overlap, so only one is written."""
        length = 1 + self.choose(min(array.shape[-1], 3))
        shape = (*array.shape[:-1], array.shape[-1] - length + 1, length)
        forms = [
            f"tricks.sliding_window_view({name}, {length}, -1, writeable=True)",
            f"tricks.as_strided({name}, {shape}, {name}.strides + {name}.strides[-1:])",
        ]
        windows = self.pick(forms)
        self.attempt(f"{windows}[..., {self.choose(shape[-2])}, :] = {self.choose(3)}")
        self.define(f"xp.copy({windows}, order='C')")

    def through_loan(self, name, array):
        """A write through a loan shows in the tensor, and one to the tensor spares the loan."""
        if self.one_in(3):
            self.attempt(f"lent = spared({name})")
            self.attempt(self.assignment(name))
            self.attempt("check(xp.asarray(lent))")
        else:
            self.attempt(f"lent = numpy.asarray({name})")
            for _ in range(1 + self.choose(2)):
                self.define(getattr(self, self.pick(self.theme))(name, array))
                self.attempt(f"lent[{self.key(array.shape)}] = {self.choose(3)}")
        self.attempt("del lent")

    def changing_operand(self, name, array):
        """NumPy's array, or a memmap, is used and then overwritten."""
        kind = self.pick(["numpy.array", "numpy.asfortranarray", "mapped"])
        values = f"data({self.choose(100)}, {array.shape}, '{array.dtype}', 'small')"
        if not self.attempt(f"given = {kind}({values})"):
            return
        uses = ["xp.asarray(given)", f"xp.add({name}, given)", f"xp.where(given, given, {name})"]
        uses += [f"xp.concatenate([{name}, given])", f"xp.copy({name}[given > 0])"]
        if self.one_in(3):
            self.attempt(f"{name}[...] {self.pick(['=', '+='])} given")
        elif self.define(self.pick(uses)):
            name = self.variables[-1]
        self.attempt("given[...] = 0")
        self.attempt(f"peek({name})")
