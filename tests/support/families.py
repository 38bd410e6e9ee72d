"""Small PyTorch members of the families that papers draw in a way of their own."""

import pytest

import modelviz

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


def draw(model, *specs, **options):
    return modelviz.trace(model.eval(), *map(modelviz.spec, specs)).view(**options)


def conv(given, made, kernel=3, stride=1):
    layer = nn.Conv2d(given, made, kernel, stride, kernel // 2)
    return nn.Sequential(layer, nn.BatchNorm2d(made), nn.ReLU())


def mlp(width, factor=4):
    hidden = factor * width
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x):
        return self.out(F.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1)))


class Gated(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.gate, self.up = nn.Linear(32, hidden), nn.Linear(32, hidden)
        self.down = nn.Linear(hidden, 32)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))


class Bottleneck(nn.Module):
    def __init__(self, given, width, stride):
        super().__init__()
        inner = conv(given, width, 1), conv(width, width, 3, stride)
        self.body = nn.Sequential(*inner, nn.Conv2d(width, 4 * width, 1))
        is_same = given == 4 * width
        self.projection = nn.Identity() if is_same else nn.Conv2d(given, 4 * width, 1, stride)

    def forward(self, x):
        return F.relu(self.body(x) + self.projection(x))


def resnet():
    stages, given = [], 16
    for width, count, stride in ((16, 3, 1), (32, 4, 2), (64, 2, 2)):
        rest = (Bottleneck(4 * width, width, 1) for _ in range(count - 1))
        stages.append(nn.Sequential(Bottleneck(given, width, stride), *rest))
        given = 4 * width
    return nn.Sequential(conv(3, 16), *stages)


class Layer(nn.Module):
    def __init__(self, width, heads, has_memory=False):
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(width), mlp(width)
        self.attn = nn.MultiheadAttention(width, heads, batch_first=True)
        self.cross = nn.MultiheadAttention(width, heads, batch_first=True) if has_memory else None

    def forward(self, x, memory=None):
        x = x + self.attn(y := self.norm(x), y, y, need_weights=False)[0]
        if self.cross:
            x = x + self.cross(x, memory, memory, need_weights=False)[0]
        return x + self.mlp(x)


class Tower(nn.Module):
    def __init__(self, width, heads, has_memory=False):
        super().__init__()
        self.embed, self.norm = nn.Embedding(100, width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(Layer(width, heads, has_memory) for _ in range(4))

    def forward(self, ids, *memory):
        x = self.embed(ids)
        for layer in self.layers:
            x = layer(x, *memory)
        return self.norm(x)


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = Tower(32, 4), Tower(32, 4, has_memory=True)

    def forward(self, source, target):
        return self.decoder(target, self.encoder(source))


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right, self.fit = Tower(32, 4), Tower(64, 8), nn.Linear(64, 32)

    def forward(self, query, item):
        first, second = self.left(query), self.right(item)
        return {"scores": first @ self.fit(second).mT, "asked": first, "found": second}


class Timed(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)
        self.time = nn.Linear(16, width)

    def forward(self, x, time):
        return x + self.second(self.first(x) + self.time(time)[..., None, None])


class Level(nn.Module):
    def __init__(self, given, width):
        super().__init__()
        self.enter = nn.Conv2d(given, width, 1)
        self.blocks = nn.ModuleList([Timed(width), Timed(width)])
        self.gates = nn.ModuleList(Bottleneck(width, width // 4, 1) for _ in range(3))

    def forward(self, x, time):
        x = self.enter(x)
        x = self.gates[0](self.blocks[0](x, time))
        return self.gates[2](self.blocks[1](self.gates[1](x.sin()), time).cos())


class Denoiser(nn.Module):
    """A U-Net whose levels all read the time, through a longer path than the image's."""

    def __init__(self):
        super().__init__()
        self.stem, self.clock = nn.Conv2d(3, 16, 3, padding=1), mlp(16)
        self.downs = nn.ModuleList([Level(16, 16), Level(16, 32), Level(32, 64)])
        self.middle = Level(64, 64)
        self.ups = nn.ModuleList([Level(128, 32), Level(64, 16), Level(32, 16)])

    def forward(self, image, time):
        x, time, skips = self.stem(image), self.clock(time.sin()), []
        for level in self.downs:
            skips.append(x := level(x, time))
            x = F.max_pool2d(x, 2)
        x = self.middle(x, time)
        for level in self.ups:
            x = level(torch.cat([F.interpolate(x, scale_factor=2), skips.pop()], 1), time)
        return x


class PlainU(nn.Module):
    def __init__(self):
        super().__init__()
        self.downs = nn.ModuleList(conv(*pair) for pair in ((3, 8), (8, 16), (16, 32), (32, 64)))
        self.ups = nn.ModuleList(conv(3 * width, width) for width in (32, 16, 8))

    def forward(self, x):
        skips = [self.downs[0](x)]
        for down in self.downs[1:]:
            skips.append(down(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up in self.ups:
            x = up(torch.cat([F.interpolate(x, scale_factor=2), skips.pop()], 1))
        return x


def double(given, made):
    return nn.Sequential(conv(given, made), conv(made, made))


class NestedU(nn.Module):
    def __init__(self, levels=5):
        super().__init__()
        self.levels, self.head = levels, nn.Conv2d(4, 1, 1)
        for j in range(levels):
            for i in range(levels - j):
                given = (4 << i) * (j + 2) if j else 2 << i if i else 3
                setattr(self, f"x{i}_{j}", double(given, 4 << i))

    def forward(self, x):
        rows = []
        for depth in range(self.levels):
            x = F.max_pool2d(rows[-1][0], 2) if rows else x
            rows.append([getattr(self, f"x{depth}_0")(x)])
            for i in reversed(range(depth)):
                joined = torch.cat([*rows[i], F.interpolate(rows[i + 1][-1], scale_factor=2)], 1)
                rows[i].append(getattr(self, f"x{i}_{depth - i}")(joined))
        return self.head(rows[0][-1])


class RecursiveU(nn.Module):
    def __init__(self, given=3, width=8, depth=3):
        super().__init__()
        self.encode = double(given, width)
        self.inner = RecursiveU(width, 2 * width, depth - 1) if depth else None
        self.decode = double(3 * width, width) if depth else None

    def forward(self, x):
        x = self.encode(x)
        if not self.inner:
            return x
        below = F.interpolate(self.inner(F.max_pool2d(x, 2)), scale_factor=2)
        return self.decode(torch.cat([x, below], 1))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(
            double(a, b) for a, b in ((3, 8), (8, 16), (16, 32), (32, 64), (64, 128))
        )

    def forward(self, x):
        skips = []
        for stage in self.stages:
            skips.append(stage(F.max_pool2d(skips[-1], 2) if skips else x))
        return skips


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList(double(3 * width, width) for width in (64, 32, 16, 8))
        self.heads = nn.ModuleList(nn.Conv2d(width, 2, 1) for width in (64, 32, 16, 8))

    def forward(self, skips):
        x, results = skips[-1], []
        for stage, head, skip in zip(self.stages, self.heads, skips[-2::-1], strict=True):
            x = stage(torch.cat([F.interpolate(x, scale_factor=2), skip], 1))
            results.append(head(x))
        return results[::-1]


class Dense(nn.Module):
    """Each layer reads the input and all earlier results, unless it `skips` the second's."""

    def __init__(self, skips=False):
        super().__init__()
        widths = (8, 12, 16, 20 - 4 * skips)
        self.convs, self.skips = nn.ModuleList(conv(n, 4) for n in widths), skips
        self.last = nn.Conv2d(4, 8, 1)

    def forward(self, x):
        a = self.convs[0](x)
        b = self.convs[1](torch.cat([x, a], 1))
        c = self.convs[2](torch.cat([x, a, b], 1))
        return x + self.last(self.convs[3](torch.cat([x, a, *[b][self.skips :], c], 1)))


class Joining(Timed):
    def __init__(self, width):
        super().__init__(width)
        self.enter = nn.Conv2d(2 * width, width, 1)

    def forward(self, x, time):
        return super().forward(self.enter(x), time)


class Entry(nn.Sequential):
    def forward(self, x, time):
        for layer in self:
            x = layer(x, time) if isinstance(layer, Timed) else layer(x)
        return x


class FlatU(nn.Module):
    """A U-Net that lists all its blocks in one row, with three skips a level."""

    def __init__(self):
        super().__init__()
        self.clock, self.middle = mlp(16), Entry(Timed(8), Timed(8))
        self.downs, self.ups = nn.ModuleList([Entry(nn.Conv2d(3, 8, 1))]), nn.ModuleList()
        for is_last in (False, False, True):
            self.downs += [Entry(Timed(8)), Entry(Timed(8))]
            self.downs += [] if is_last else [Entry(nn.Conv2d(8, 8, 3, 2, 1))]
            more = [] if is_last else [nn.Upsample(scale_factor=2)]
            self.ups += [Entry(Joining(8)), Entry(Joining(8)), Entry(Joining(8), *more)]

    def forward(self, x, time):
        time, skips = self.clock(time), []
        for block in self.downs:
            skips.append(x := block(x, time))
        x = self.middle(x, time)
        for block in self.ups:
            x = block(torch.cat([x, skips.pop()], 1), time)
        return F.tanh(x)


class Streams(nn.Module):
    """The second stream waits for the first, as the pair track of an Evoformer does."""

    def __init__(self):
        super().__init__()
        for factor, name in enumerate(("rows", "columns", "mix"), 2):
            self.add_module(name, mlp(16, factor))
        for factor, name in enumerate(("outgoing", "incoming", "starting", "ending"), 2):
            self.add_module(name, mlp(8, factor))
        self.across = nn.Linear(16, 8)

    def forward(self, first, second):
        for block in (self.rows, self.columns, self.mix):
            first = first + block(first)
        second = second + self.across(first)
        for block in (self.outgoing, self.incoming, self.starting, self.ending):
            second = second + block(second)
        return first, second


class TwoStreams(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Streams() for _ in range(3))

    def forward(self, first, second):
        for block in self.blocks:
            first, second = block(first, second)
        return first, second


def long_chain():
    return nn.Sequential(*(conv(8 + i, 9 + i) for i in range(30)))


IMAGE, IDS = "f32[1,3,32,32]", ("i64[2,12]", "i64[2,6]")
FAMILIES = {
    "resnet": lambda: draw(resnet(), IMAGE),
    "translator": lambda: draw(Translator(), *IDS),
    "towers": lambda: draw(TwoTowers(), *IDS),
    "denoiser": lambda: draw(Denoiser(), IMAGE, "f32[1,16]"),
    "u": lambda: draw(PlainU(), IMAGE),
    "flat u": lambda: draw(FlatU(), IMAGE, "f32[1,16]"),
    "nested u": lambda: draw(NestedU(), IMAGE),
    "recursive u": lambda: draw(RecursiveU(), IMAGE),
    "supervised u": lambda: draw(nn.Sequential(Encoder(), Decoder()), IMAGE),
    "dense": lambda: draw(nn.Sequential(Dense(), Dense(), Dense()), "f32[1,8,16,16]"),
    "streams": lambda: draw(TwoStreams(), "f32[2,5,16]", "f32[2,5,8]"),
    "chain": lambda: draw(long_chain(), "f32[1,8,16,16]"),
}
