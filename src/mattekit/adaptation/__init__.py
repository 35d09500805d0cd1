"""Semi-supervised learning from unlabelled photos (Zhang et al. 2022, section 3.2).

A static teacher labels the photos, and a copy of the student learns from them. In *auxiliary
adaption* (section 3.2.1) the teacher's mattes are the student's targets. In *self-adjusting
adaption* (section 3.2.2, Equation 5) the student's early outputs follow its own matte. Both are
terms of the trainer's loss, `loss.labels` and `loss.self_adjusting`.

`job.run_adaption` runs these stages in order:

    inputs          photos and video frames, read on demand
    deduplication   groups of near-duplicate frames
    teacher_pass    a cached pseudo-label for each frame, from `teachers` and `pseudo_labels`
    holdout         the groups that are kept for validation
    training_set    the directories and the recipe that the trainer reads
    validation      both models' errors, and the choice between them
    report          the page that shows both

`record` is the adaption's directory, `identity` holds what a resume must repeat, and `migration`
converts the records of earlier releases. `label_set`, `anonymisation` and `review` write the
output of `mattekit label`.
"""
