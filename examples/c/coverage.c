/* Says what will happen on this machine's GPU to the kernels of a file, or else of this program. */
#include <fatlink.h>
#include <stdio.h>

int main(int argc, char **argv) {
  fatlink_coverage *coverage;
  fatlink_error *error;
  if (fatlink_coverage_of(argc > 1 ? argv[1] : NULL, NULL, &coverage, &error) != FATLINK_OK) {
    fprintf(stderr, "error: %s\n", fatlink_error_message(error));
    fatlink_error_free(error);
    return 2;
  }
  char sentence[512];
  fatlink_coverage_sentence(coverage, sentence, sizeof sentence);
  puts(sentence);
  size_t failing = fatlink_coverage_unsupported(coverage) + fatlink_coverage_no_image(coverage);
  fatlink_coverage_free(coverage);
  return failing > 0;
}
