#include "worker/plan/fold.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/mount.h"

/* A step of its own would make its directory, so that must be the command's or one that exists. */
static bool suits(const struct step *step, const struct step_spec *command)
{
    return step->spec.kind == STEP_STAGE && strlen(buffer_text(&step->input)) == step->input.size &&
           (text_equal(step->spec.directory, command->directory) ||
            text_equal(step->spec.directory, TEMPORARY_PATH));
}

static char *path_of(const struct step_spec *stage, const struct step_spec *command)
{
    const char *name = stage->argv.items[0];
    return text_equal(stage->directory, command->directory) ? string_copy(name)
                                                            : path_join(stage->directory, name);
}

void plan_fold_texts(struct plan *plan)
{
    struct step *main_step = &plan->steps[plan->main_step];
    struct step_spec *command = &main_step->spec;
    struct step *first = main_step;
    size_t size = 0;
    while (command->kind == STEP_COMMAND && first > plan->steps && suits(first - 1, command) &&
           (size += first[-1].input.size + strings_bytes(&first[-1].spec.argv)) <= TEXTS_BYTES_MAX)
        first--;

    for (struct step *step = first; step < main_step; step++) {
        strings_add_owned(&command->texts, path_of(&step->spec, command));
        strings_add_owned(&command->texts, buffer_take_text(&step->input));
        step_spec_done(&step->spec);
    }
    memmove(first, main_step, (plan->step_count - plan->main_step) * sizeof *first);
    plan->step_count -= (size_t)(main_step - first);
    plan->main_step -= (size_t)(main_step - first);
}
