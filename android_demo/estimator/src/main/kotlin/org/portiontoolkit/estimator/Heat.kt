package org.portiontoolkit.estimator

import android.graphics.Bitmap
import android.graphics.Color
import kotlin.math.ceil
import kotlin.math.max

private const val LONG_SIDE = 128f
private val COLOURS = listOf(intArrayOf(64, 32, 160), intArrayOf(240, 64, 96), intArrayOf(255, 240, 96))

/** A translucent picture to stretch over the upright photo. [grams] is the model's map of its input, row by row. */
internal fun heatMap(grams: FloatArray, columns: Int, fit: Fit): Bitmap {
    val width = ceil(LONG_SIDE * fit.photo.width / fit.photo.long).toInt()
    val height = ceil(LONG_SIDE * fit.photo.height / fit.photo.long).toInt()
    val rows = grams.size / columns
    val most = max(1f, grams.max())
    val pixels = IntArray(width * height) { n ->
        val right = (n % width + 0.5f) / width
        val down = (n / width + 0.5f) / height
        val column = (fit.left + (if (fit.turned) 1 - down else right) * fit.width) * columns / fit.frame.width
        val row = (fit.top + (if (fit.turned) right else down) * fit.height) * rows / fit.frame.height
        val level = between(row - 0.5f, rows) { r ->
            between(column - 0.5f, columns) { c -> grams[r * columns + c] / most }
        }
        fun channel(k: Int) = between(2 * level, COLOURS.size) { COLOURS[it][k].toFloat() }.toInt()
        Color.argb((400 * level).toInt().coerceIn(0, 140), channel(0), channel(1), channel(2))
    }
    return Bitmap.createBitmap(pixels, width, height, Bitmap.Config.ARGB_8888)
}

/** Interpolate [value] over 0 until [count]. */
private inline fun between(position: Float, count: Int, value: (Int) -> Float): Float {
    val at = position.coerceIn(0f, count - 1f)
    val low = value(at.toInt())
    return low + (at - at.toInt()) * (value(ceil(at).toInt()) - low)
}
