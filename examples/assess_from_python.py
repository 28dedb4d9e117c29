"""Run every check on a cipher, and write a report to hand over.

This is what `masklab assess` does. From Python, you can also act on each check's result, as in a CI job.
"""

from masklab import capture, firmware, workflows

# GIFT-64 with sound masking, but not hardened against transitions. Try the variant "masked" next.
image = firmware.build("gift64", variant="masked-paper")

# A few rounds and 2,000 traces keep this short. For a real assessment, leave out `window` and raise `n`.
with capture.Simulator(image) as bench:
    assessment = workflows.assess(bench, n=2000, window="rounds:1-4", seed=1)

print(assessment.summary)
for check in assessment.checks:
    print(f"  {check.title:<24}{check.outcome}")

# The whole result behind each check is there too. `tvla` has one for each order.
finding = assessment.tvla[0].findings[0]
print(f"The strongest leak is at line {finding.line}, `{finding.instruction}`, with t = {finding.t:.1f}.")

# The page needs no other file, and the same facts go beside it as JSON. Neither may exist already.
for path in workflows.write_report(assessment, "report.html"):
    print("Wrote", path)

# `leak` is True, False, or None if the assessment is inconclusive. Only False is a pass.
assert assessment.leak is True
