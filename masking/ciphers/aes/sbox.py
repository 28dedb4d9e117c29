"""The AES S-box on eight slices, where slice i holds bit i of every byte.

The circuit is the NIST Circuit Complexity team's, with 103 gates of which 32 are ANDs. Its wires far
outnumber the registers, so the order of the gates decides how many are spilled. The orders in
sbox_orders.py come from `python -m masklab.masking.anneal`.
"""

import re
from collections.abc import Sequence

from ...circuit import ONES, Circuit, Word

#: Inputs are x0 to x7 and outputs y0 to y7. Products are p, and other wires t.
_NETLIST = """
    t1=x6^x3  t2=x7^x2  t3=x5^x4  t4=x6^x5  t5=x4^x2  t6=x2^t1  t7=t3^t2  t8=x0^t7  t9=x1^t6  p1=x0&t6
    t10=t1^t8  t11=t4^t8  t12=t9^t5  t13=p1^t2  t14=t3^t10  t15=t9^t11  t16=x7^t12  t17=t3^t12
    p2=t9&t10  p3=t4&t12  p4=t3&t11  t18=t10^t16  t19=x0^t15  t20=p4^t5  p5=t14&t15  p6=x5&t16
    p7=t17&t8  t21=p6^x3  t22=t13^p5  p8=t7&t18  p9=x7&t19  t23=p9^t15  t24=p8^t6  t25=p3^t22
    t26=t21^t22  t27=t20^t25  t28=p2^t24  t29=t23^p5  t30=t24^t26  t31=p7^t25  t32=t27^t28  t33=t27^t29
    p10=t30&t31  t34=t32^p10  t35=t30^~t34  p11=t33&t34  t36=t31^p11  t37=p10^~p11  t38=t36^~t35
    p12=t35&t37  p13=t36&t16  p14=t36&x5  t39=t33^~p12  p15=t39&t38  p16=t39&t8  p17=t39&t17
    t40=t30^p15  t41=t36^t40  t42=t39^t40  p18=t36&t40  p19=t40&t12  p20=t40&t4  t43=t35^~p18
    p21=t41&x7  p22=t41&t19  p23=t42&t11  p24=t42&t3  t44=t39^t43  t45=t41^t43  p25=t43&x0  p26=t43&t6
    t46=t42^t45  t47=p25^p13  p27=t45&t15  p28=t45&t14  p29=t44&t7  p30=t44&t18  t48=p27^p16
    t49=p27^p29  p31=t46&t10  p32=t46&t9  t50=p23^t48  t51=p31^p21  t52=p31^p24  t53=p20^t48
    t54=p32^t49  t55=p14^t49  t56=p19^t52  t57=p17^t52  t58=t47^t55  t59=t56^t53  y1=p13^~t56
    y0=t47^~t59  t60=p26^t59  t61=y0^~t57  t62=p28^t61  y5=p30^~t61  y4=t51^t62  y2=t60^t62  t63=y4^t54
    y7=t50^t63  y3=p22^t63  y6=y7^~t58
"""
#: Each gate's output, first input, operation and second input.
GATES: list[tuple[str, str, str, str]] = re.findall(r"(\w+)=(\w+)(\^~|\^|&)(\w+)", _NETLIST)
#: With Trichina's gadget, only these products take a random word. Each other one is added straight to a wire
#: whose mask is independent of its factors'. The masks of the outputs then follow from these alone.
FRESHLY_MASKED = frozenset(f"p{number}" for number in (5, 10, 11, 13, 17, 20, 24, 26, 27, 31, 32))
#: The constant that the inverse of the affine map adds.
_INVERSE_CONSTANT = 0x05


def sub_bytes(c: Circuit, s: Sequence[Word], order: Sequence[int]) -> list[Word]:
    """The S-box, with its gates in that order."""
    wires = {f"x{i}": word for i, word in enumerate(s)}
    for output, a, op, b in (GATES[index] for index in order):
        if output in FRESHLY_MASKED:
            wires[output] = c.product_apart(wires[a], wires[b])
        else:
            wires[output] = wires[a] & wires[b] if op == "&" else wires[a] ^ wires[b]
        if op == "^~":
            wires[output] = ~wires[output]
    return [wires[f"y{i}"] for i in range(8)]


def constant_slice(byte: int, i: int) -> int:
    """Slice i of a state in which every byte is this one."""
    return ONES if (byte >> i) & 1 else 0


def undo_affine(s: Sequence[Word]) -> list[Word]:
    """The S-box is an inversion and then an affine map. Undoing that map on both sides inverts it."""
    return [
        s[(i + 2) % 8] ^ s[(i + 5) % 8] ^ s[(i + 7) % 8] ^ constant_slice(_INVERSE_CONSTANT, i)
        for i in range(8)
    ]
