#include "common/text_table.h"

#include "common/utf8.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <wchar.h>

#define ELLIPSIS "\xE2\x80\xA6"

/* Combining marks have no width, so a width alone would not bound a cell. */
enum { MAX_TEXT_BYTES = TEXT_TABLE_MAX_WIDTH * 4, MAX_CELL_BYTES = MAX_TEXT_BYTES * 5, GAP = 2 };

struct cell {
    struct buf text;
    size_t width;
};

struct text_table {
    FILE *out;
    const struct text_table_column *columns;
    size_t column_count, cell_count;
    size_t *widths;
    struct cell *cells;
};

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

/* The program's own locale is "C", in which wcwidth knows ASCII alone. */
static size_t wide_width(struct span character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8_locale);
    if (!utf8_locale)
        return 1;
    locale_t previous = uselocale(utf8_locale);
    wchar_t wide = 0;
    mbstate_t state = {0};
    bool decoded = mbrtowc(&wide, character.data, character.len, &state) == character.len;
    int width = decoded ? wcwidth(wide) : -1;
    uselocale(previous);
    return width < 0 ? 1 : (size_t)width;
}

/* Adds the first character of *text, takes it off, and returns its width. */
static size_t move_character(struct buf *out, struct span *text)
{
    bool valid = false;
    size_t len = utf8_step(*text, &valid);
    size_t start = out->len;
    utf8_add_escaped(out, (struct span){text->data, len});
    *text = (struct span){text->data + len, text->len - len};

    struct span shown = {buf_text(out) + start, out->len - start};
    return (unsigned char)shown.data[0] < 0x80 ? shown.len : wide_width(shown);
}

size_t text_table_fit(struct buf *out, struct span text, size_t max_width)
{
    struct span rest = utf8_head(text, MAX_TEXT_BYTES);
    bool whole = rest.len == text.len;
    size_t width = 0;
    size_t width_at_cut = 0;
    size_t len_at_cut = out->len;
    while (rest.len && width <= max_width) {
        width += move_character(out, &rest);
        if (width < max_width) {
            width_at_cut = width;
            len_at_cut = out->len;
        }
    }
    if (out->overflowed || (whole && width <= max_width))
        return width;
    buf_truncate(out, len_at_cut);
    buf_add_text(out, ELLIPSIS);
    return width_at_cut + 1;
}

static void print_cells(struct text_table *table)
{
    size_t pending_spaces =
        0; /* Spaces are written only before text, so that no line ends in them. */
    for (size_t i = 0; i < table->cell_count; i++) {
        struct cell *cell = &table->cells[i];
        size_t column = i % table->column_count;
        size_t padding = table->widths[column] - cell->width;
        size_t before = table->columns[column].right ? padding : 0;
        pending_spaces += before;
        if (cell->text.len) {
            fprintf(table->out, "%*s%s", (int)pending_spaces, "", buf_text(&cell->text));
            pending_spaces = 0;
        }
        pending_spaces += padding - before + GAP;
        if (column + 1 == table->column_count || i + 1 == table->cell_count) {
            fputc('\n', table->out);
            pending_spaces = 0;
        }
        buf_free(&cell->text);
    }
    table->cell_count = 0;
}

struct text_table *text_table_begin(FILE *out, const struct text_table_column *columns,
                                    size_t count)
{
    struct text_table *table = must_alloc(sizeof(*table));
    *table = (struct text_table){
        .out = out,
        .columns = columns,
        .column_count = count,
        .widths = must_alloc(count * sizeof(size_t)),
        .cells = must_alloc(count * TEXT_TABLE_HELD_ROWS * sizeof(struct cell)),
    };
    for (size_t i = 0; i < count; i++)
        text_table_add_text(table, columns[i].title);
    return table;
}

void text_table_add_span(struct text_table *table, struct span text)
{
    size_t column = table->cell_count % table->column_count;
    size_t asked = table->columns[column].max_width;
    size_t max_width = asked ? MIN(asked, TEXT_TABLE_MAX_WIDTH) : TEXT_TABLE_MAX_WIDTH;

    struct cell *cell = &table->cells[table->cell_count++];
    cell->text = (struct buf){.max = MAX_CELL_BYTES};
    cell->width = text_table_fit(&cell->text, text.data ? text : span_of("-"), max_width);
    table->widths[column] = MAX(table->widths[column], cell->width);
    if (table->cell_count == table->column_count * TEXT_TABLE_HELD_ROWS)
        print_cells(table);
}

void text_table_add_text(struct text_table *table, const char *text)
{
    text_table_add_span(table, span_of(text));
}

void text_table_add_format(struct text_table *table, const char *format, ...)
{
    char text[MAX_TEXT_BYTES + 8]; /* Longer than a cell, so that a cut shows. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    text_table_add_text(table, text);
}

void text_table_end(struct text_table *table)
{
    print_cells(table);
    free(table->cells);
    free(table->widths);
    free(table);
}
