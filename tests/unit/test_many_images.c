/* However many languages there are, a worker asks the engine about each one's images only once.
 * The calls below stand in for the engine: the linker takes them in place of the library's. */
#include "sandbox/guest_volumes.h"
#include "sandbox/images.h"
#include "tests/unit/support.h"

enum { LANGUAGES = 200 };

static int engine_calls;

#pragma GCC diagnostic ignored "-Wunused-parameter"

bool docker_inspect_image(struct docker *docker, const char *name, struct image *image,
                          struct error *err)
{
    engine_calls++;
    *image = (struct image){0};
    return text_format(image->id, sizeof image->id, "id-of-%s", name);
}

bool docker_pull(struct docker *docker, const char *name, const struct image_registry *registry,
                 const _Atomic bool *stop, struct error *err)
{
    return false;
}

bool docker_create_with_id(struct docker *docker, const struct container_spec *spec,
                           char id[CONTAINER_NAME_SIZE], struct error *err)
{
    engine_calls++;
    return text_format(id, CONTAINER_NAME_SIZE, "id");
}

bool docker_find_id(struct docker *docker, const char *name, char id[CONTAINER_NAME_SIZE],
                    struct error *err)
{
    return false;
}

bool docker_remove(struct docker *docker, const char *name, struct error *err)
{
    return true;
}

/* So every volume has its mark, and needs no filling. */
bool docker_download(struct docker *docker, const char *name, const char *path, struct buf *tar,
                     struct error *err)
{
    return true;
}

bool docker_upload(struct docker *docker, const char *name, const char *folder, struct span tar,
                   struct error *err)
{
    return false;
}

/* Returns how many calls the engine got. */
static int find_images(struct images *images, const char *prefix, int count)
{
    engine_calls = 0;
    for (int i = 0; i < count; i++) {
        char name[32];
        struct image image;
        struct error err = {0};
        text_format(name, sizeof name, "%s-%d", prefix, i);
        assert_true(images_find(images, name, &image, &err));
        assert_string_equal(image.id + strlen("id-of-"), name);
    }
    return engine_calls;
}

static int find_tool_volumes(struct guest_volumes *volumes)
{
    engine_calls = 0;
    for (int i = 0; i < LANGUAGES; i++) {
        char image_id[32];
        char volume[CONTAINER_NAME_SIZE];
        struct error err = {0};
        text_format(image_id, sizeof image_id, "id-%d", i);
        assert_true(guest_volumes_for_tool(volumes, image_id, "/tools/.", volume, &err));
    }
    return engine_calls;
}

TEST(the_image_and_the_tools_of_every_language_stay_known)
{
    struct config config = {.languages.count = LANGUAGES};
    struct images *images = images_create(NULL, &config);
    assert_int_equal(find_images(images, "image", LANGUAGES), LANGUAGES);
    assert_int_equal(find_images(images, "tools", LANGUAGES), LANGUAGES);

    assert_int_equal(find_images(images, "image", LANGUAGES), 0);
    assert_int_equal(find_images(images, "tools", LANGUAGES), 0);

    images_refresh(images);
    assert_int_equal(engine_calls, 2 * LANGUAGES);
    images_free(images);
}

TEST(the_images_that_jobs_name_are_not_all_kept)
{
    struct config config = {0};
    struct images *images = images_create(NULL, &config);
    find_images(images, "own", 1000);

    assert_true(find_images(images, "own", 1000) > 0);
    images_free(images);
}

TEST(the_tools_volume_of_every_language_is_checked_once)
{
    struct guest_volumes *volumes = guest_volumes_create(NULL, (struct owner){0});
    assert_int_equal(find_tool_volumes(volumes), LANGUAGES);

    assert_int_equal(find_tool_volumes(volumes), 0);
    guest_volumes_free(volumes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_image_and_the_tools_of_every_language_stay_known),
        cmocka_unit_test(the_images_that_jobs_name_are_not_all_kept),
        cmocka_unit_test(the_tools_volume_of_every_language_is_checked_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
