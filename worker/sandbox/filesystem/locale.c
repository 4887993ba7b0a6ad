#include "worker/sandbox/filesystem/locale.h"

#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"

#define LOCALES "/usr/lib/locale"
#define DRAFT "tmp"

static bool write_archive(void)
{
    char *argv[] = { "/usr/bin/localedef", "--prefix=" DRAFT, "--add-to-archive", LOCALES "/C.utf8",
                     NULL };
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    pid_t pid;
    int cause = posix_spawn(&pid, argv[0], &files, NULL, argv, (char *[]){ NULL });
    posix_spawn_file_actions_destroy(&files);
    int status;
    return cause == 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* The archive lies in a tmpfs that only the overlay holds, so no grant can make it writable. */
int locale_add_archive(void)
{
    if (access(LOCALES "/locale-archive", F_OK) == 0 ||
        mount("locale", DRAFT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=4m") < 0)
        return 0;
    if (folder_make(DRAFT LOCALES, 0755) == 0 && write_archive())
        mount("locales", "." LOCALES, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV,
              "lowerdir=" LOCALES ":" DRAFT LOCALES);
    return umount2(DRAFT, MNT_DETACH);
}
