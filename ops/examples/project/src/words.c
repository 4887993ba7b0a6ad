/* usage: words --text TEXT */
#include <ctype.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int words = 0;
    for (const char *at = argc == 3 ? argv[2] : ""; *at; at++)
        words += !isspace((unsigned char)at[0]) && (!at[1] || isspace((unsigned char)at[1]));
    printf("{\"words\": %d}\n", words);
    return 0;
}
